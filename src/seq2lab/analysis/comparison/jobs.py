"""Finding the runs in run folders, sweep folders and folders of those, finished or not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from seq2lab.analysis.comparison.defaults import Flat, read_stored_config
from seq2lab.analysis.comparison.records import LeftOut, Status, Sweep
from seq2lab.data.lines import BOM, clean, printable
from seq2lab.errors import UserError

SWEEP, CONFIG, RESULT, FAILURE = "sweep.json", "config.yaml", "result.json", "failure.txt"
RESTORE = "Restore it from a copy, or move its folder away."
DEEPEST = 4  # folders below a given one: enough for dates and sweeps, too few to wander through a home
LONGEST_CAUSE = 300


class Stored(BaseModel, allow_inf_nan=False):
    """A JSON file with a format version. Keys that a later release has added are ignored."""

    format: int


S = TypeVar("S", bound=Stored)


class _Planned(BaseModel):
    folder: str
    name: str
    variant: str


class _Plan(Stored):
    name: str
    jobs: list[_Planned]


@dataclass(frozen=True)
class Job:
    folder: Path
    name: str
    variant: str | None = None  # known only in a sweep
    sweep: Sweep | None = None
    is_stray: bool = False  # it lies in a sweep's folder, whose sweep.json does not list it

    @cached_property  # so that a job that ends meanwhile is either counted or listed
    def is_finished(self) -> bool:
        return (self.folder / RESULT).exists()

    def left_out(self, status: Status, cause: str = "") -> LeftOut:
        return LeftOut(
            folder=str(self.folder), name=self.name, variant=self.variant, status=status, cause=cause
        )

    def why_unfinished(self) -> LeftOut:
        if not (self.folder / FAILURE).is_file():
            return self.left_out("unfinished" if (self.folder / CONFIG).exists() else "not started")
        text = (self.folder / FAILURE).read_text(encoding="utf-8", errors="replace").strip()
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


def read_stored(path: Path, shape: type[S]) -> S:
    content = path.read_bytes().removeprefix(BOM.encode())
    try:
        if (version := Stored.model_validate_json(content).format) > 1:
            raise UserError(f"{path} has format {version}, and this seq2lab reads format 1. Upgrade seq2lab.")
        return shape.model_validate_json(content)
    except ValidationError as error:
        key = printable(".".join(map(str, error.errors()[0]["loc"])))
        problem = f"its {key} is missing or wrong" if key else "it holds no JSON object"
        raise UserError(f"{path} is damaged: {problem}. {RESTORE}") from None


def read_config(path: Path) -> Flat | None:
    """None unless it is a run's whole config."""
    try:
        config = read_stored_config(path)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None
    is_whole = isinstance(config.get("seed"), int) and {"data.source_lang", "data.target_lang"} <= set(config)
    return config if is_whole else None


def _jobs_in(folder: Path, depth: int) -> Iterator[Job]:
    if (folder / SWEEP).is_file():
        yield from (planned := _planned(folder))
        listed = {job.folder for job in planned}
        for job in _jobs_below(folder, depth):
            if job.folder not in listed and job.is_finished:
                yield replace(job, is_stray=True)
    elif _is_run(folder):
        yield _lone_job(folder)
    else:
        yield from _jobs_below(folder, depth)


def _jobs_below(folder: Path, depth: int) -> Iterator[Job]:
    for inner in sorted(folder.iterdir(), key=_numbers_in_order) if depth else []:
        if inner.is_dir() and not inner.name.startswith(".") and inner.name != "wandb":
            yield from _jobs_in(inner, depth - 1)


def _is_run(folder: Path) -> bool:
    """Users and other programs also call their files config.yaml and result.json."""
    present = {name for name in (CONFIG, RESULT, FAILURE, "test.hyp") if (folder / name).is_file()}
    if FAILURE in present or {RESULT, "test.hyp"} <= present:
        return True
    return CONFIG in present and read_config(folder / CONFIG) is not None


def _planned(folder: Path) -> list[Job]:
    plan = read_stored(folder / SWEEP, _Plan)
    sweep = Sweep(name=plan.name, group=folder.resolve().name)
    return [Job(folder / job.folder, job.name, job.variant or None, sweep) for job in plan.jobs]


def _lone_job(folder: Path) -> Job:
    """A sweep's job keeps its names when it is given by itself."""
    place = folder.resolve()
    for job in _planned(place.parent) if (place.parent / SWEEP).is_file() else []:
        if job.folder == place:
            return Job(folder, job.name, job.variant, job.sweep)
    return Job(folder, str(folder))


def _numbers_in_order(path: Path) -> list[str | int]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", path.name))]
