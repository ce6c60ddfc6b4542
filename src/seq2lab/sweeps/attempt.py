"""Running one job of a sweep, so that its failure is recorded and ends nothing else."""

import logging
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.runs.folder import Busy, RunFolder

log = logging.getLogger(__name__)


def attempt(job: Job) -> str | None:
    """Returns the cause if the job fails. A signal still raises SystemExit."""
    from seq2lab.training.train import train  # takes seconds, so a new worker first sets up its signals

    try:
        train(job)
    except Busy as error:  # the folder is another process's, whose job has not failed
        return str(error)
    except (UserError, OSError) as error:
        return record_failure(job, str(error))
    except Exception as error:
        log.exception("%s raised an error.", job.name)
        return record_failure(job, f"{type(error).__name__}: {error}")
    return None


def attempt_in_worker(job: Job) -> str | None:
    """Jobs that run side by side would talk over each other, so each has a log.txt."""
    folder = RunFolder(Path(job.folder))
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.log.open("a", buffering=1, encoding="utf-8", errors="backslashreplace") as file:
        ours = logging.getLogger("seq2lab")
        ours.setLevel(logging.INFO)
        ours.propagate = False
        with redirect_stdout(file), redirect_stderr(file):
            ours.handlers = [logging.StreamHandler(sys.stderr)]
            return attempt(job)


def record_failure(job: Job, cause: str) -> str | None:
    folder = RunFolder(Path(job.folder))
    if folder.is_finished:  # it was on its way out
        return None
    cause = "\n".join(cause.strip().splitlines()[:2])
    folder.note_failure(cause)
    return cause
