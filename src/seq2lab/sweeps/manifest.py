"""A sweep's folder: sweep.json, and which job belongs in which folder when the sweep is continued."""

import itertools
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from seq2lab.atomic import write_atomically
from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder, locked
from seq2lab.runs.migrations import has_earlier_rules
from seq2lab.sweeps.traits import Traits, of_started

log = logging.getLogger(__name__)

FORMAT = 1
_FIELDS = ("folder", "name", "variant")
_ELSEWHERE = "choose another hydra.sweep.dir"

Entry = dict[str, str]
Planned = tuple[Job, Traits | UserError]  # the error is why the job cannot run


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest = path / SWEEP_MANIFEST

    @contextmanager
    def held(self) -> Iterator[None]:
        if RunFolder(self.path).metrics.exists() and not self.manifest.exists():
            raise UserError(f"{self.path} holds a single run. For a sweep, {_ELSEWHERE}.")
        taken = UserError(f"Another process is at work in {self.path}. Wait for it, or stop it.")
        with locked(self.path, taken):
            yield

    def keeps_earlier_rules(self, name: str) -> bool:
        """Whether this sweep began under 0.3.0 or before. New jobs in it follow those rules too."""
        if (stated := self._read(name).get("earlier_rules")) is not None:
            return bool(stated)
        configs = [RunFolder(path.parent).read_config() for path in self.path.glob("*/config.yaml")]
        return bool(configs) and all(map(has_earlier_rules, configs))

    def admit(self, name: str, planned: list[Planned], threads: int | None) -> list[Planned]:
        """Give each job its folder and list it in sweep.json. A refusal leaves everything as it was."""
        stored = self._read(name)
        entries = stored["jobs"] if stored else self._unlisted(planned)
        started = [
            (entry, of_started(folder))
            for entry in entries
            if (folder := RunFolder(self.path / entry["folder"])).config.exists()
        ]
        planned = _under_earlier_labels(planned, started)
        self._refuse_differences(planned, started)
        _warn_of_other_code(planned, started)
        _warn_if_all_is_new(planned, started)
        if started and threads and stored.get("threads") not in (None, threads):
            log.warning(
                "Earlier jobs had %s threads each, and these have %s. That changes the speed, and by "
                "rounding the scores, as another seed would.",
                stored["threads"],
                threads,
            )

        # A job that this command leaves out stays listed if it has begun.
        kept = {job.name for job, _ in planned} | {entry["name"] for entry, _ in started}
        listed = {entry["name"]: entry for entry in entries if entry["name"] in kept}
        for job, _ in planned:
            if job.name not in listed:
                folder_name = self._free(job.folder, {entry["folder"] for entry in listed.values()})
                listed[job.name] = {"folder": folder_name, "name": job.name, "variant": str(job.variant)}
        threads = stored.get("threads") if started else threads
        manifest = {"format": FORMAT, "name": name, "threads": threads, "jobs": list(listed.values())}
        manifest["earlier_rules"] = self.keeps_earlier_rules(name)
        write_atomically(self.manifest, json.dumps(manifest, indent=2, ensure_ascii=False) + "\n")
        return [(replace(job, folder=str(self.path / listed[job.name]["folder"])), it) for job, it in planned]

    def _read(self, name: str) -> dict[str, Any]:
        if not self.manifest.exists():
            return {}
        try:
            stored = json.loads(self.manifest.read_bytes())
            if stored["format"] != FORMAT:
                raise UserError(f"{self.manifest} has format {stored['format']!r}. Upgrade seq2lab.")
            stored["jobs"] = [{key: str(entry[key]) for key in _FIELDS} for entry in stored["jobs"]]
            earlier = stored["name"]
        except (ValueError, LookupError, TypeError):
            raise UserError(
                f"{self.manifest} is damaged. Delete it, and the jobs will be known by their configs."
            ) from None
        if earlier != name:
            raise UserError(f"{self.path} holds the sweep {earlier!r}. To start {name!r}, {_ELSEWHERE}.")
        return stored

    def _unlisted(self, planned: list[Planned]) -> list[Entry]:
        """The jobs of a folder that has no sweep.json, as the first release left them."""
        entries: dict[str, Entry] = {}
        for config in sorted(self.path.glob("*/config.yaml"), key=lambda path: (len(str(path)), path)):
            folder = RunFolder(config.parent)
            earlier, stored = of_started(folder), folder.read_config()
            alike = (
                replace(job, config=stored).of_variant(str(job.variant))
                for job, traits in planned
                if isinstance(traits, Traits) and not earlier.difference(traits)
            )
            job = next((job for job in alike if job.name not in entries), None)
            if job is None:
                raise UserError(
                    f"{folder.path} holds a run whose settings or corpus are those of no job of this "
                    f"command. Repeat the command that made it, or {_ELSEWHERE}."
                )
            entries[job.name] = {"folder": folder.path.name, "name": job.name, "variant": str(job.variant)}
        return list(entries.values())

    def _refuse_differences(self, planned: list[Planned], started: list[tuple[Entry, Traits]]) -> None:
        """A label means one thing in a folder, so a new seed must also match the earlier ones."""
        for entry, earlier in started:
            # The job itself comes first, because a setting may follow the seed, as in init_from=runs/${seed}.
            itself = [traits for job, traits in planned if job.name == entry["name"]]
            for traits in itself or [traits for job, traits in planned if job.variant == entry["variant"]]:
                if isinstance(traits, UserError):
                    raise traits
                is_another_seed = itself and earlier.seed != traits.seed
                if (
                    difference := f"has seed={earlier.seed}"
                    if is_another_seed
                    else earlier.difference(traits)
                ):
                    raise UserError(
                        f"{self.path / entry['folder']} ({entry['name']}) {difference}. Undo the change, "
                        f"move that folder away to run its job anew, or {_ELSEWHERE}."
                    )

    def _free(self, wanted: str, taken: set[str]) -> str:
        def is_free(name: str) -> bool:
            """Any file there would pass for this job's, be it a result or a failure."""
            path = self.path / name
            return name not in taken and not path.is_file() and not any(path.glob("[!.]*"))

        return next(filter(is_free, itertools.chain([wanted], map(str, itertools.count()))))


def _under_earlier_labels(planned: list[Planned], started: list[tuple[Entry, Traits]]) -> list[Planned]:
    """A new axis changes every label, but what has been trained need not be trained again."""
    ours = {job.variant for job, _ in planned}
    theirs = {entry["variant"]: earlier for entry, earlier in started}
    unclaimed = {variant: earlier for variant, earlier in theirs.items() if variant not in ours}
    labels: dict[str | None, str] = {}
    for job, traits in planned:
        if job.variant in theirs or job.variant in labels or isinstance(traits, UserError):
            continue
        if same := next((name for name, each in unclaimed.items() if not each.difference(traits)), None):
            labels[job.variant] = same
            del unclaimed[same]
    return [(job.of_variant(labels.get(job.variant, str(job.variant))), traits) for job, traits in planned]


def _warn_of_other_code(planned: list[Planned], started: list[tuple[Entry, Traits]]) -> None:
    now = {job.variant: traits.model_code for job, traits in planned if isinstance(traits, Traits)}
    names = [
        entry["name"]
        for entry, earlier in started
        if entry["variant"] in now and earlier.model_code not in (None, now[entry["variant"]])
    ]
    if names:
        log.warning(
            "These jobs began under other model code, so they do not count as seeds beside new ones: %s. "
            "Move their folders away to run them anew.",
            ", ".join(names),
        )


def _warn_if_all_is_new(planned: list[Planned], started: list[tuple[Entry, Traits]]) -> None:
    """With no variant in common, nothing shows whether the command still has the earlier one's settings."""
    if {job.variant for job, _ in planned} & {entry["variant"] for entry, _ in started}:
        return
    pairs = [
        [key for key in earlier.differing(now) if (key in earlier.settings) == (key in now.settings)]
        for (_, earlier), (_, now) in itertools.product(started, planned)
        if isinstance(now, Traits)
    ]
    if pairs and (always := [key for key in pairs[0] if all(key in keys for keys in pairs)]):
        log.warning(
            "These jobs differ from all the earlier ones in %s. If that is more than you meant, stop, "
            "and give the first command's settings too.",
            ", ".join(always),
        )
