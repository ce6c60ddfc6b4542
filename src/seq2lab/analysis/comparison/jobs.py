"""Finding the runs in run folders, sweep folders and folders of those, finished or not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from seq2lab.analysis.comparison.records import LeftOut, Status, Sweep
from seq2lab.data.lines import clean
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.manifest import read_manifest, sweep_job

DEEPEST = 4  # folders below a given one: enough for dates and sweeps, too few to search a whole home folder
LONGEST_CAUSE = 300


@dataclass(frozen=True)
class Job:
    """A run that is finished, under way, or only planned by a sweep."""

    folder: Path
    name: str
    variant: str | None = None  # known only in a sweep
    sweep: Sweep | None = None
    is_stray: bool = False  # it lies in a sweep's folder, whose sweep.json does not list it

    @cached_property  # so that a job that ends meanwhile is either counted or listed
    def is_finished(self) -> bool:
        return RunFolder(self.folder).is_finished

    def left_out(self, status: Status, cause: str = "") -> LeftOut:
        return LeftOut(
            folder=str(self.folder), name=self.name, variant=self.variant, status=status, cause=cause
        )

    def why_unfinished(self) -> LeftOut:
        run = RunFolder(self.folder)
        if not run.failure.is_file():
            return self.left_out("unfinished" if run.config.exists() else "not started")
        text = run.failure.read_text(encoding="utf-8", errors="replace").strip()
        cause = clean(text.splitlines()[-1] if text.startswith("Traceback") else text)
        return self.left_out("failed", cause[:LONGEST_CAUSE] + ("…" if len(cause) > LONGEST_CAUSE else ""))


def find_jobs(paths: Sequence[Path]) -> list[Job]:
    """Every job once, in the order given, and within a sweep in the order planned."""
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no folder {path}. Check the path.")
    jobs: dict[Path, Job] = {}
    # A shell's * brings files along with the folders.
    for path in [path for path in paths if path.is_dir()] or paths:
        found = list(_jobs_in(path, DEEPEST)) if path.is_dir() else []
        if not found:
            raise UserError(f"There is no run in {path}. Name the folders of runs or of sweeps.")
        for job in found:
            if (place := job.folder.resolve()) not in jobs or jobs[place].is_stray:
                jobs[place] = job
    return list(jobs.values())


def _jobs_in(folder: Path, depth: int) -> Iterator[Job]:
    if (folder / SWEEP_MANIFEST).is_file():
        yield from (planned := _planned(folder))
        listed = {job.folder for job in planned}
        for job in _jobs_below(folder, depth):
            if job.folder not in listed and job.is_finished:
                yield replace(job, is_stray=True)
    elif RunFolder(folder).holds_a_run():
        yield _lone_job(folder)
    else:
        yield from _jobs_below(folder, depth)


def _jobs_below(folder: Path, depth: int) -> Iterator[Job]:
    for inner in sorted(folder.iterdir(), key=_numbers_in_order) if depth else []:
        if inner.is_dir() and not inner.name.startswith(".") and inner != RunFolder(folder).wandb:
            yield from _jobs_in(inner, depth - 1)


def _planned(folder: Path) -> list[Job]:
    manifest = read_manifest(folder)
    sweep = Sweep(name=manifest.name, group=folder.resolve().name)
    return [Job(folder / job.folder, job.name, job.variant or None, sweep) for job in manifest.jobs]


def _lone_job(folder: Path) -> Job:
    """A sweep's job keeps its names when it is given by itself."""
    if job := sweep_job(folder):
        return Job(folder, job.name, job.variant or None, Sweep(name=job.sweep, group=job.group))
    return Job(folder, str(folder))


def _numbers_in_order(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))]
