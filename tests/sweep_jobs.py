"""Running a sweep's jobs in the test's own process, which saves the seconds of importing torch."""

import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path
from unittest.mock import patch

from seq2lab.cli.main import main
from seq2lab.runs.folder import RunFolder


class Ended:
    """A process that has ended."""

    def __init__(self, returncode):
        self.returncode = returncode

    def poll(self):
        return self.returncode

    wait = kill = terminate = poll


def start_job(command, env, stdout, stderr):
    """In place of Popen. A job with a log or with several ranks gets a real process."""
    arguments = command[command.index("train") :]
    trainer = RunFolder(Path(arguments[1].removeprefix("resume="))).read_config()["trainer"]
    if stdout or trainer["devices"] * trainer["num_nodes"] > 1:
        return subprocess.Popen(command, env=env, stdout=stdout, stderr=stderr)
    try:
        with patch.dict(os.environ, env), patch("seq2lab.sweeps.job_command._stop_after"):
            main(arguments)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
            return Ended(1)
        signal.raise_signal(stop.code - 128)  # a terminal's or SLURM's signal reaches the sweep too
        return Ended(stop.code)
    except Exception:
        traceback.print_exc()
        return Ended(1)
    return Ended(0)
