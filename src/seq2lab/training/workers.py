"""The further processes of a node, started by its first. Neither outlives the other.

Lightning would start them by repeating the command line, and with it a whole multirun.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, replace

from seq2lab.config.job import Job
from seq2lab.training.launch import Place
from seq2lab.training.meeting import Meeting
from seq2lab.training.team import Lost

log = logging.getLogger(__name__)

# With this process's import path, a worker runs the same code, wherever that is installed.
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; import seq2lab.training.worker as w; w.main()"
STUCK_SECONDS = 60  # more than W&B may take to finish


class Workers:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._ended = threading.Event()

    def start(self, job: Job, place: Place, meeting: Meeting) -> None:
        for local_rank in range(1, place.devices):
            process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for this process, which tells the others
            )
            self._processes.append(process)
            rank = place.rank + local_rank
            theirs = replace(place, launcher="seq2lab", rank=rank, local_rank=local_rank, starts_others=False)
            orders = {"job": asdict(job), "place": asdict(theirs), "meeting": asdict(meeting)}
            assert process.stdin
            process.stdin.write(json.dumps(orders).encode() + b"\n")
            process.stdin.flush()
        threading.Thread(target=self._watch, daemon=True).start()

    def check(self) -> None:
        if any(process.poll() is not None for process in self._processes):
            raise Lost

    def dismiss(self) -> None:
        """A worker ends when its standard input does, so also if this process is killed."""
        for process in self._processes:
            assert process.stdin
            with suppress(OSError):
                process.stdin.close()

    def wait(self) -> None:
        deadline = time.monotonic() + 3
        for process in self._processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.kill()
            process.wait()
        self._ended.set()

    def _watch(self) -> None:
        """Gloo raises an error when a peer dies, but NCCL goes on waiting for it."""
        while not any(process.poll() for process in self._processes):
            if self._ended.wait(1):
                return
        if not self._ended.wait(STUCK_SECONDS):
            log.error("Error: Another process of this run has died. Continue the run with resume=.")
            os._exit(1)
