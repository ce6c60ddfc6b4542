"""Which of a sweep's jobs SLURM still has, also those that an earlier command has submitted.

submitit asks sacct, which many clusters lack, and takes a suspended job for one that has ended.
"""

import os
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.stored import read_stored, write_stored

FORMAT = 1
# In any other state a job may still run. One that is requeued goes back to PENDING.
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}


@dataclass(frozen=True)
class Submission:
    """What submission.json holds, until a sweep sees the job end."""

    job: str
    folder: str  # where it trains, which is not in a copy of the sweep


def note_submission(folder: RunFolder, job_id: str) -> None:
    write_stored(folder.submission, FORMAT, asdict(Submission(job_id, str(folder.path.resolve()))))


def queued(folders: list[RunFolder]) -> dict[Path, str]:
    """The id of the job that waits to train, or trains, in each folder that has one."""
    submitted = {}
    for folder in folders:
        if folder.submission.exists():
            stored = read_stored(folder.submission, Submission, FORMAT, remedy="Delete it.")
            if stored.folder == str(folder.path.resolve()):
                submitted[folder.path] = stored.job
    alive = job_ids() if submitted else set()
    return {path: job_id for path, job_id in submitted.items() if job_id in alive}


def job_ids() -> set[str]:
    """Those of the user's jobs that have not ended."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--states=all", "--format=%i %T"]
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(command, env=unfiltered, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(f"Cannot ask squeue about the sweep's jobs: {error}.") from None
    if answer.returncode:
        raise UserError(f"Cannot ask squeue about the sweep's jobs: {' '.join(answer.stderr.split())}.")
    rows = (line.strip().partition(" ") for line in answer.stdout.splitlines())
    return {job_id for job_id, _, state in rows if state not in _ENDED}
