"""Finding the runs in run folders, sweep folders and folders of those, finished or not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from natsort import natsorted

from seq2lab.data.lines import clean
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.manifest import read_manifest, sweep_job

DEEPEST = 4  # folders below a given one: enough for dates and sweeps, too few to search a whole home folder
LONGEST_CAUSE = 300


@dataclass(frozen=True)
class ListedJob:
    """A run that is finished, under way, or only planned by a sweep."""

    folder: Path
    name: str
    variant: str | None = None  # known only in a sweep
    sweep: dict[str, str] | None = None  # its name, and the group that its jobs have in W&B
    is_stray: bool = False  # it lies in a sweep's folder, whose sweep.json does not list it

    @cached_property  # so that a job that ends meanwhile is either counted or listed
    def is_finished(self) -> bool:
        return RunFolder(self.folder).is_finished

    def why_unfinished(self) -> tuple[str, str]:
        """The status, and the cause of a failure."""
        run = RunFolder(self.folder)
        if run.is_pruned:
            return "pruned", ""
        if not run.failure.is_file():
            return "unfinished" if run.config.exists() else "not started", ""
        text = run.failure.read_text(encoding="utf-8", errors="replace").strip()
        cause = clean(text.splitlines()[-1] if text.startswith("Traceback") else text)
        return "failed", cause[:LONGEST_CAUSE] + ("…" if len(cause) > LONGEST_CAUSE else "")


def find_jobs(paths: Sequence[Path]) -> list[ListedJob]:
    """Every job once, in the order given, and within a sweep in the order planned."""
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no folder {path}. Check the path.")
    jobs: dict[Path, ListedJob] = {}
    # A shell's * brings files along with the folders.
    for path in [path for path in paths if path.is_dir()] or paths:
        found = list(_jobs_in(path, DEEPEST)) if path.is_dir() else []
        if not found:
            raise UserError(f"There is no run in {path}. Name the folders of runs or of sweeps.")
        for job in found:
            if (folder := job.folder.resolve()) not in jobs or jobs[folder].is_stray:
                jobs[folder] = job
    return list(jobs.values())


def _jobs_in(folder: Path, depth: int) -> Iterator[ListedJob]:
    if (folder / SWEEP_MANIFEST).is_file():
        manifest = read_manifest(folder)
        sweep = {"name": manifest.name, "group": folder.resolve().name}
        listed = {folder / entry.folder: entry for entry in manifest.jobs}
        for path, entry in listed.items():
            yield ListedJob(path, entry.name, entry.variant or None, sweep)
        for job in _jobs_below(folder, depth):
            if job.folder not in listed and job.is_finished:
                yield replace(job, is_stray=True)
    elif not RunFolder(folder).holds_a_run():
        yield from _jobs_below(folder, depth)
    elif known := sweep_job(folder):  # a sweep's job keeps its names when it is given by itself
        yield ListedJob(
            folder, known.name, known.variant or None, {"name": known.sweep, "group": known.group}
        )
    else:
        yield ListedJob(folder, str(folder))


def _jobs_below(folder: Path, depth: int) -> Iterator[ListedJob]:
    for inner in natsorted(folder.iterdir(), key=lambda path: path.name) if depth else []:
        if inner.is_dir() and not inner.name.startswith(".") and inner != RunFolder(folder).wandb:
            yield from _jobs_in(inner, depth - 1)
