"""sweep.json, which lists a sweep's jobs and their folders."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.migrations import EARLIER_RULES, Release, has_earlier_rules
from seq2lab.runs.stored import read_stored, write_stored

FORMAT = 2


@dataclass(frozen=True)
class Entry:
    """One job of a sweep."""

    folder: str  # within the sweep's
    name: str
    variant: str  # the name without the seed


@dataclass(frozen=True)
class Manifest:
    """What sweep.json holds."""

    name: str
    jobs: list[Entry]
    threads: int | None = None  # that each of the first jobs had
    rules_of: Literal[Release, "unstated"] | None = None  # see `release_of_rules`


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


def read_manifest(sweep: Path) -> Manifest:
    remedy = "Delete it, and the jobs will be known by their configs."
    return read_stored(sweep / SWEEP_MANIFEST, Manifest, FORMAT, _upgraded, remedy)


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 said only whether a sweep kept the rules of 0.3.0, and under 0.3.0 not even that."""
    releases = {True: "0.3.0", False: "0.6.0", None: "unstated"}
    return stored if stored["format"] > 1 else stored | {"rules_of": releases[stored.get("earlier_rules")]}


def write_manifest(sweep: Path, manifest: Manifest) -> None:
    write_stored(sweep / SWEEP_MANIFEST, FORMAT, asdict(manifest))


def jobs_of(sweep: Path) -> list[ListedJob]:
    manifest = read_manifest(sweep)
    names = {"name": manifest.name, "group": sweep.resolve().name}
    return [ListedJob(sweep / each.folder, each.name, each.variant or None, names) for each in manifest.jobs]


def sweep_job(folder: Path) -> ListedJob | None:
    """None unless the folder lies in a sweep that lists it. It need not exist yet."""
    path = folder.resolve()  # hydra.sweep.subdir may put a job several folders down
    jobs = next((jobs_of(each) for each in path.parents if (each / SWEEP_MANIFEST).is_file()), [])
    return next((replace(job, folder=folder) for job in jobs if job.folder == path), None)


def release_of_rules(sweep: Path) -> Release | None:
    """The earlier release under which this sweep began, if any. New jobs in it follow its rules too."""
    if (sweep / SWEEP_MANIFEST).exists() and (stated := read_manifest(sweep).rules_of) != "unstated":
        return stated
    configs = [run.read_config() for run in runs_in(sweep)]
    for release in EARLIER_RULES if configs else ():
        if all(has_earlier_rules(config, release) for config in configs):
            return release
    return None


def runs_in(sweep: Path) -> list[RunFolder]:
    folders = sorted(sweep.glob("*"), key=lambda path: (len(path.name), path.name))
    return [run for run in map(RunFolder, folders) if run.config.is_file()]
