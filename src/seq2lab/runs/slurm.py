"""SLURM: a folder that a requeued job finds again, and the request to be requeued."""

import hashlib
import itertools
import json
import logging
import os
import subprocess
from pathlib import Path

from seq2lab.core.atomic import write_atomically

log = logging.getLogger(__name__)

MARK = "slurm.json"  # in a run's folder: the job that trains there, and how often that had been restarted


def job_id() -> str | None:
    """As squeue shows it: 123, or 123_4 in an array."""
    array, index = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    return f"{array}_{index}" if array and index else os.environ.get("SLURM_JOB_ID")


def run_name(arguments: list[str], runs: Path) -> str | None:
    """A name that this command gets again after a requeue, and no other training of the job gets at all."""
    if not job_id():
        return None
    stem = f"slurm-{job_id()}_{hashlib.sha256(json.dumps(arguments).encode()).hexdigest()[:8]}"

    def is_free(name: str) -> bool:  # not if this start of the job has run the same command before
        marks = [runs / name / MARK, *(runs / name).glob(f"*/{MARK}")]
        return all(_restarts_in(mark) != _restarts() for mark in marks)

    return next(filter(is_free, itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))))


def mark(folder: Path) -> None:
    if job_id():
        write_atomically(folder / MARK, json.dumps({"job": job_id(), "restarts": _restarts()}) + "\n")


def began_before_requeue(folder: Path) -> bool:
    restarts = _restarts_in(folder / MARK)
    return restarts is not None and restarts < _restarts()


def requeue() -> None:
    job = str(job_id())
    log.warning("Asking SLURM to requeue job %s.", job)
    try:
        subprocess.run(["scontrol", "requeue", job], check=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("The job was not requeued: %s", error)


def _restarts() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT") or 0)


def _restarts_in(mark: Path) -> int | None:
    """None unless this job wrote `mark`."""
    try:
        stored = json.loads(mark.read_bytes())
        return int(stored["restarts"]) if stored["job"] == job_id() else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
