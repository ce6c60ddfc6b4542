"""A sweep's folder, and which job belongs in which of its folders when the sweep is continued."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder, locked
from seq2lab.runs.identity import Identity, read_identity
from seq2lab.runs.manifest import (
    Entry,
    Manifest,
    keeps_earlier_rules,
    manifest_from_configs,
    read_manifest,
    write_manifest,
)
from seq2lab.sweeps.survey import Planned

log = logging.getLogger(__name__)

_ELSEWHERE = "choose another hydra.sweep.dir"


class SweepFolder:
    """Holds sweep.json and a run folder for each job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / SWEEP_MANIFEST

    @contextmanager
    def held(self) -> Iterator[None]:
        if RunFolder(self.path).metrics.exists() and not self.manifest.exists():
            raise UserError(f"{self.path} holds a single run. For a sweep, {_ELSEWHERE}.")
        taken = UserError(f"Another process is running the sweep in {self.path}. Wait for it, or stop it.")
        with locked(self.path, taken):
            yield

    def admit(self, name: str, planned: list[Planned], threads: int | None) -> list[Planned]:
        """Give each job its folder and list it in sweep.json. A refusal leaves everything as it was."""
        stored = self._read(name, planned)
        entries = stored.jobs
        started = [
            (entry, read_identity(folder))
            for entry in entries
            if (folder := RunFolder(self.path / entry.folder)).config.exists()
        ]
        planned = _under_earlier_labels(planned, started)
        self._refuse_differences(planned, started)
        _warn_if_all_is_new(planned, started)
        if started and threads and stored.threads not in (None, threads):
            log.warning(
                "Earlier jobs had %s threads each, and these have %s. That changes the speed, and by "
                "rounding the scores, as another seed would.",
                stored.threads,
                threads,
            )

        # A job that this command leaves out stays listed if it has begun.
        kept = {job.name for job, _, _ in planned} | {entry.name for entry, _ in started}
        listed = {entry.name: entry for entry in entries if entry.name in kept}
        for job, _, _ in planned:
            if job.name not in listed:
                folder_name = self._free(job.folder, {entry.folder for entry in listed.values()})
                listed[job.name] = Entry(folder_name, job.name, str(job.variant))
        threads = stored.threads if started else threads
        write_manifest(
            self.path, Manifest(name, list(listed.values()), threads, keeps_earlier_rules(self.path))
        )
        return [
            Planned(replace(job, folder=str(self.path / listed[job.name].folder)), identity, steps)
            for job, identity, steps in planned
        ]

    def _read(self, name: str, planned: list[Planned]) -> Manifest:
        if not self.manifest.exists():
            variants = [(str(job.variant), each) for job, each, _ in planned if isinstance(each, Identity)]
            return manifest_from_configs(self.path, name, variants)
        stored = read_manifest(self.path)
        if stored.name != name:
            raise UserError(f"{self.path} holds the sweep {stored.name!r}. To start {name!r}, {_ELSEWHERE}.")
        return stored

    def _refuse_differences(self, planned: list[Planned], started: list[tuple[Entry, Identity]]) -> None:
        """A label means one thing in a folder, so a new seed must also match the earlier ones."""
        for entry, earlier in started:
            # The job itself comes first, because a setting may follow the seed, as in init_from=runs/${seed}.
            itself = [identity for job, identity, _ in planned if job.name == entry.name]
            for identity in itself or [
                identity for job, identity, _ in planned if job.variant == entry.variant
            ]:
                if isinstance(identity, UserError):
                    raise identity
                is_another_seed = itself and earlier.seed != identity.seed
                if (
                    difference := f"has seed={earlier.seed}"
                    if is_another_seed
                    else earlier.difference(identity)
                ):
                    raise UserError(
                        f"{self.path / entry.folder} ({entry.name}) {difference}. Undo the change, "
                        f"move that folder away to run its job anew, or {_ELSEWHERE}."
                    )

    def _free(self, wanted: str, taken: set[str]) -> str:
        def is_free(name: str) -> bool:
            """Any file there would pass for this job's, be it a result or a failure."""
            path = self.path / name
            return name not in taken and not path.is_file() and not any(path.glob("[!.]*"))

        return next(filter(is_free, itertools.chain([wanted], map(str, itertools.count()))))


def _under_earlier_labels(planned: list[Planned], started: list[tuple[Entry, Identity]]) -> list[Planned]:
    """A new axis changes every label, but what has been trained need not be trained again."""
    ours = {job.variant for job, _, _ in planned}
    theirs = {entry.variant: earlier for entry, earlier in started}
    unclaimed = {variant: earlier for variant, earlier in theirs.items() if variant not in ours}
    labels: dict[str | None, str] = {}
    for job, identity, _ in planned:
        if job.variant in theirs or job.variant in labels or isinstance(identity, UserError):
            continue
        if same := next((name for name, each in unclaimed.items() if not each.difference(identity)), None):
            labels[job.variant] = same
            del unclaimed[same]
    return [
        each._replace(job=each.job.of_variant(labels.get(each.job.variant, str(each.job.variant))))
        for each in planned
    ]


def _warn_if_all_is_new(planned: list[Planned], started: list[tuple[Entry, Identity]]) -> None:
    """With no variant in common, nothing shows whether the command still has the earlier one's settings."""
    if {job.variant for job, _, _ in planned} & {entry.variant for entry, _ in started}:
        return
    pairs = [
        [key for key in earlier.differences(now) if (key in earlier.settings) == (key in now.settings)]
        for (_, earlier), (_, now, _) in itertools.product(started, planned)
        if isinstance(now, Identity)
    ]
    if pairs and (always := [key for key in pairs[0] if all(key in keys for keys in pairs)]):
        log.warning(
            "These jobs differ from all the earlier ones in %s. If that is more than you meant, stop, "
            "and give the first command's settings too.",
            ", ".join(always),
        )
