"""Before any job starts: checking each, preparing its corpus, and finding its folder in the sweep's."""

import itertools
import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from seq2lab.config.schema import RunPlan, read_plan
from seq2lab.data.batching import Indices
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder, locked
from seq2lab.runs.identity import Identity, read_identity
from seq2lab.runs.manifest import Entry, Manifest, read_manifest, release_of_rules, runs_in, write_manifest
from seq2lab.runs.trained_on import from_parent
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.training.choices import check_plan, torch_flags_for_training
from seq2lab.training.lightning_compat import lightning_quiet
from seq2lab.training.parent import corpus_for, load_parent
from seq2lab.training.schedule import Schedule

log = logging.getLogger(__name__)

Started = dict[Entry, Identity]  # the jobs that have begun in the folder
_ELSEWHERE = "choose another hydra.sweep.dir"


def validate_jobs(jobs: list[SweepJob], shape: Callable[[RunPlan], tuple[int, int]]) -> list[SweepJob]:
    """`shape` gives a plan's devices and nodes under the launcher. Raises if no job can run."""
    corpora: dict[str, tuple[str, Indices]] = {}
    checked = []
    for job in jobs:
        try:
            plan = read_plan(job.config)
            plan = plan.on(*shape(plan))
            with lightning_quiet(), torch_flags_for_training():
                check_plan(plan, job.folder)
            key = repr((plan.corpus, plan.tokenizer, plan.init_from, plan.init_vocabulary))
            corpus_hash, lengths = corpora[key] = corpora.get(key) or _corpus(plan)
            steps = Schedule.create(plan.trainer, lengths, plan.pretrained).total_steps
            identity = Identity.of(plan.config, corpus_hash)
            checked.append(replace(job, config=plan.config, identity=identity, steps=steps))
        except UserError as error:
            checked.append(replace(job, error=error))
    errors = [job.error for job in checked if job.error]
    if len(errors) == len(checked):
        raise errors[0]
    return checked


def _corpus(plan: RunPlan) -> tuple[str, Indices]:
    """Its hash, and the lengths of its training targets."""
    model = load_parent(plan) if plan.init_from else None
    corpus = corpus_for(plan, model, from_parent(plan.init_from))
    return corpus.corpus_hash, corpus.epochs.lengths


def lock(sweep: Path) -> AbstractContextManager[None]:
    if RunFolder(sweep).metrics.exists() and not (sweep / SWEEP_MANIFEST).exists():
        raise UserError(f"{sweep} holds a single run. For a sweep, {_ELSEWHERE}.")
    if_taken = UserError(f"Another process is running the sweep in {sweep}. Wait for it, or stop it.")
    return locked(sweep, if_taken)


def assign_folders(sweep: Path, name: str, jobs: list[SweepJob], threads: int | None) -> list[SweepJob]:
    """Give each job its folder and list it in sweep.json. A refusal leaves everything as it was."""
    has_manifest = (sweep / SWEEP_MANIFEST).exists()
    stored = read_manifest(sweep) if has_manifest else Manifest(name, _entries_from_configs(sweep, jobs))
    if stored.name != name:
        raise UserError(f"{sweep} holds the sweep {stored.name!r}. To start {name!r}, {_ELSEWHERE}.")
    folders = {entry: RunFolder(sweep / entry.folder) for entry in stored.jobs}
    started = {entry: read_identity(folder) for entry, folder in folders.items() if folder.config.exists()}
    jobs = _under_earlier_labels(jobs, started)
    _refuse_differences(sweep, jobs, started)
    _warn_if_all_is_new(jobs, started)
    if started and threads and stored.threads not in (None, threads):
        log.warning(
            f"Earlier jobs had {stored.threads} threads each, and these have {threads}. That changes the "
            "speed, and by rounding the scores, as another seed would."
        )

    # A job that this command leaves out stays listed if it has begun.
    names = {job.name for job in jobs}
    listed = {entry.name: entry for entry in stored.jobs if entry.name in names or entry in started}
    for job in jobs:
        if job.name not in listed:
            folder = _free_folder(sweep, str(job.path), {entry.folder for entry in listed.values()})
            listed[job.name] = Entry(folder, job.name, job.variant)
    threads = stored.threads if started else threads
    write_manifest(sweep, Manifest(name, list(listed.values()), threads, release_of_rules(sweep)))
    return [replace(job, path=sweep / listed[job.name].folder) for job in jobs]


def _entries_from_configs(sweep: Path, jobs: list[SweepJob]) -> list[Entry]:
    """For a folder without sweep.json. Each run in it must be a seed of one of the jobs' variants."""
    entries: dict[str, Entry] = {}
    for run in runs_in(sweep):
        found = read_identity(run)
        for job in jobs:
            name = f"{job.variant} seed={found.seed}"
            if name not in entries and job.identity and not found.differences(job.identity):
                entries[name] = Entry(run.path.name, name, job.variant)
                break
        else:
            raise UserError(
                f"{run.path} holds a run whose settings or corpus are those of no job of this command. "
                f"Repeat the command that made it, or {_ELSEWHERE}."
            )
    return list(entries.values())


def _under_earlier_labels(jobs: list[SweepJob], started: Started) -> list[SweepJob]:
    """A new axis changes every label, but what has been trained need not be trained again."""
    ours, theirs = {job.variant for job in jobs}, {entry.variant for entry in started}
    labels: dict[str, str] = {}  # the earlier one for each of ours
    for job, (entry, earlier) in itertools.product(jobs, started.items()):
        if job.variant in {*theirs, *labels} or entry.variant in {*ours, *labels.values()}:
            continue
        if job.identity and not earlier.differences(job.identity):
            labels[job.variant] = entry.variant
    return [replace(job, variant=labels.get(job.variant, job.variant)) for job in jobs]


def _refuse_differences(sweep: Path, jobs: list[SweepJob], started: Started) -> None:
    """A label means one thing in a folder, so a new seed must also match the earlier ones."""
    for entry, earlier in started.items():
        # The job itself comes first, because a setting may follow the seed, as in init_from=runs/${seed}.
        itself = [job for job in jobs if job.name == entry.name]
        for job in itself or [job for job in jobs if job.variant == entry.variant]:
            if job.error:
                raise job.error
            difference = job.identity and earlier.difference(job.identity)
            if itself and earlier.seed != job.config["seed"]:
                difference = f"has seed={earlier.seed}"
            if difference:
                raise UserError(
                    f"{sweep / entry.folder} ({entry.name}) {difference}. Undo the change, "
                    f"move that folder away to run its job anew, or {_ELSEWHERE}."
                )


def _warn_if_all_is_new(jobs: list[SweepJob], started: Started) -> None:
    """With no variant in common, nothing shows whether the command still has the earlier one's settings."""
    if {job.variant for job in jobs} & {entry.variant for entry in started}:
        return
    differences = [
        [key for key in earlier.differences(now) if (key in earlier.settings) == (key in now.settings)]
        for earlier, job in itertools.product(started.values(), jobs)
        if (now := job.identity)
    ]
    first = differences[0] if differences else []
    if always := [key for key in first if all(key in keys for keys in differences)]:
        log.warning(
            f"These jobs differ from all the earlier ones in {', '.join(always)}. If that is more than you "
            "meant, stop, and give the first command's settings too."
        )


def _free_folder(sweep: Path, wanted: str, taken: set[str]) -> str:
    def is_free(name: str) -> bool:
        """Any file there would pass for this job's, be it a result or a failure."""
        return name not in taken and not (sweep / name).is_file() and not any((sweep / name).glob("[!.]*"))

    return next(filter(is_free, itertools.chain([wanted], map(str, itertools.count()))))
