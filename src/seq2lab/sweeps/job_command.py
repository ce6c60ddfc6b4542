"""A job of a sweep as one ordinary command, `seq2lab train resume=FOLDER`, in a process of its own."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import psutil

from seq2lab.config.job import Job
from seq2lab.config.user_code import naming_overrides
from seq2lab.runs.folder import Busy, RunFolder

_STARTED_BY = "SEQ2LAB_STARTED_BY"  # the id of the process that started a job


@dataclass(frozen=True)
class JobCommand:
    """A job, with the environment variables that its process gets besides those of the sweep."""

    job: Job
    environment: dict[str, str]

    @property
    def folder(self) -> RunFolder:
        return RunFolder(Path(self.job.folder))

    def prepare(self) -> None:
        """Write the config that the command reads. Raises Busy if another process trains in the folder."""
        with self.folder.held():
            self.folder.write_config(self.job.config)
            self.folder.failure.unlink(missing_ok=True)

    def start(self, to_log: bool) -> Popen[bytes]:
        """The process imports what this one does, and nothing more from the working directory."""
        ours = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1", _STARTED_BY: str(os.getpid())}
        named = naming_overrides(self.job.config, self.folder.path)
        with ExitStack() as stack:
            output = stack.enter_context(self.folder.log.open("ab")) if to_log else None
            return Popen(
                [sys.executable, "-u", "-m", "seq2lab", "train", f"resume={self.folder.path}", *named],
                env=os.environ | ours | self.environment,
                stdout=output,
                stderr=output,
            )

    def recorded_failure(self) -> str | None:
        return (
            self.folder.failure.read_text(encoding="utf-8").strip() if self.folder.failure.exists() else None
        )

    def discard_unless_begun(self) -> None:
        """A job that never trained is not held to its settings, so a corrected command may replace it."""
        folder = self.folder
        if folder.config.exists() and not any(
            map(Path.exists, (folder.metrics, folder.checkpoint, folder.result))
        ):
            with suppress(Busy), folder.held():
                folder.config.unlink(missing_ok=True)
            folder.remove_if_empty()


def why_it_ended(code: int) -> str | None:
    """The cause of a job's failure, for when the job did not record one."""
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
    if sweep := os.environ.pop(_STARTED_BY, None):
        threading.Thread(target=_stop_after, args=(int(sweep),), daemon=True).start()
    with folder.failure_noted() if sweep else nullcontext():
        yield bool(sweep)


def _stop_after(pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait()
    os.kill(os.getpid(), signal.SIGTERM)
