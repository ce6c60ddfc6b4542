"""sweep.json, which lists a sweep's jobs and their folders."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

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


class JobNames(NamedTuple):
    """What its sweep calls a run."""

    name: str
    variant: str
    sweep: str
    group: str  # for W&B: the name of the sweep's folder


def read_manifest(sweep: Path) -> Manifest:
    remedy = "Delete it, and the jobs will be known by their configs."
    return read_stored(sweep / SWEEP_MANIFEST, Manifest, FORMAT, _upgraded, remedy)


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 said only whether a sweep kept the rules of 0.3.0, and under 0.3.0 not even that."""
    releases = {True: "0.3.0", False: "0.6.0", None: "unstated"}
    return stored if stored["format"] > 1 else stored | {"rules_of": releases[stored.get("earlier_rules")]}


def write_manifest(sweep: Path, manifest: Manifest) -> None:
    write_stored(sweep / SWEEP_MANIFEST, FORMAT, asdict(manifest))


def sweep_job(folder: Path) -> JobNames | None:
    """None unless the folder lies in a sweep that lists it. It need not exist yet."""
    folder = folder.resolve()
    if not (sweep := next((each for each in folder.parents if (each / SWEEP_MANIFEST).is_file()), None)):
        return None
    manifest = read_manifest(sweep)  # hydra.sweep.subdir may put a job several folders down
    entry = next((entry for entry in manifest.jobs if sweep / entry.folder == folder), None)
    return JobNames(entry.name, entry.variant, manifest.name, sweep.name) if entry else None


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
