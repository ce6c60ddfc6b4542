"""A job of a sweep as one ordinary command, `seq2lab train resume=FOLDER`, in a process of its own."""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import Popen
from typing import Any

import psutil

from seq2lab.config.user_code import naming_overrides
from seq2lab.core.atomic import remove
from seq2lab.errors import UserError
from seq2lab.runs.folder import Busy, RunFolder
from seq2lab.runs.identity import Identity
from seq2lab.runs.trust import TRUST
from seq2lab.runs.typed import Typed, write_typed
from seq2lab.sweeps.slurm_queue import queued

_STARTED_BY = "SEQ2LAB_STARTED_BY"  # the id of the process that started a job


@dataclass(frozen=True)
class SweepJob:
    """One run of a sweep."""

    config: dict[str, Any]
    variant: str  # its name without the seed
    path: Path  # at first the folder, within the sweep's, that Hydra would give it
    environment: dict[str, str]  # the variables that its process gets besides those of the sweep
    typed: Typed | None = None
    # `validate_jobs` adds its identity and length, or else the reason why it cannot run.
    identity: Identity | None = None
    steps: int = 0
    error: UserError | None = None

    @property
    def name(self) -> str:
        return f"{self.variant} seed={self.config.get('seed')}"

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.path)

    def with_threads(self, threads: int) -> "SweepJob":
        limits = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")}
        return replace(self, environment=limits | self.environment)

    def prepare(self) -> None:
        """Write the config that the command reads. Raises Busy if another process has the folder."""
        for job_id in queued([self.folder]).values():
            raise Busy(f"It is SLURM's job {job_id}. Add hydra/launcher=submitit_slurm to wait for it.")
        with self.folder.lock():
            self.folder.write_config(self.config)
            write_typed(self.folder, self.typed)
            remove(self.folder.failure)
            remove(self.folder.submission)

    def start(self, to_log: bool) -> Popen[bytes]:
        """The process imports what this one does, and nothing more from the working directory."""
        ours = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1", _STARTED_BY: str(os.getpid())}
        named = [*naming_overrides(self.config, self.path), TRUST]  # the sweep has checked its folder
        command = [sys.executable, "-u", "-m", "seq2lab", "train", f"resume={self.path}", *named]
        with self.folder.log.open("ab") if to_log else nullcontext() as output:
            return Popen(command, env=os.environ | ours | self.environment, stdout=output, stderr=output)

    def discard_unless_begun(self) -> None:
        """A job that never trained is not held to its settings, so a corrected command may replace it."""
        folder = self.folder
        has_begun = any(path.exists() for path in (folder.metrics, folder.checkpoint, folder.result))
        if folder.config.exists() and not has_begun and not folder.submission.exists():
            with suppress(Busy), folder.lock():
                folder.remove_config()
            folder.remove_if_empty()


def why_it_failed(code: int) -> str | None:
    """The cause for a job that ends with this exit code and has recorded none."""
    if code == 0:
        return None
    if code in (130, 143, -signal.SIGINT, -signal.SIGTERM):
        return "It was stopped by a signal."
    if code < 0:
        return "Its process was killed, perhaps for lack of memory. Try fewer jobs at once."
    return f"Its process ended with exit code {code}. See its output."


@contextmanager
def as_job_of_sweep(folder: RunFolder) -> Iterator[bool]:
    """Yields whether a sweep has started this process. If so, a failure is recorded, and the job stops
    when the sweep is killed."""
    if not (sweep := os.environ.pop(_STARTED_BY, None)):
        yield False
        return
    threading.Thread(target=_stop_after, args=(int(sweep),), daemon=True).start()
    with folder.failure_noted():
        yield True


def _stop_after(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        sweep = psutil.Process(pid)
        while sweep.is_running() and sweep.status() != psutil.STATUS_ZOMBIE:  # a killed one, until reaped
            time.sleep(0.2)
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would end the job before it had saved
