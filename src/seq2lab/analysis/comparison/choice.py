"""Which groups take part, under which names, and which of them is the baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from seq2lab.analysis.comparison.groups import Group, pool, refuse_incomparable
from seq2lab.analysis.comparison.labels import label_groups
from seq2lab.analysis.comparison.runs import find_jobs, read_run, read_system, why_unfinished
from seq2lab.data.lines import printable
from seq2lab.errors import UserError, suggest
from seq2lab.runs.manifest import ListedJob


class Choice(NamedTuple):
    """The groups of a comparison, and the jobs that are in none."""

    groups: list[Group]
    baseline: Group
    left_out: list[dict[str, Any]]
    sweep: dict[str, str] | None
    notes: list[str]


def choose(
    paths: Sequence[Path],
    only: Sequence[str] = (),
    baseline: str | None = None,
    names: Mapping[str, str] = {},
    pool_code: bool = False,
    systems: Mapping[str, Sequence[Path]] = {},
) -> Choice:
    """`only`, `baseline` and the keys of `names` name groups: by variant, label or one of their runs.

    Each of the `systems` is a further group, of a file of outputs for each seed.
    """
    everything = find_jobs(paths)
    jobs = [job for job in everything if not job.is_stray]
    notes = []
    if strays := ", ".join(str(job.folder) for job in everything if job.is_stray):
        notes.append(f"The sweep's sweep.json does not list {strays}. To count a run there, name its folder.")
        if not any(job.is_finished for job in jobs):
            raise UserError(printable(notes[0]))
    variants = [job.variant for job in jobs if job.variant]
    wanted = list(dict.fromkeys([*only, baseline] if only and baseline else only))
    if wanted and set(wanted) <= set(variants):  # the other jobs need not even be readable
        jobs = [job for name in wanted for job in jobs if job.variant == name]
    if not any(job.is_finished for job in jobs):
        raise _nothing_finished(jobs)
    groups = pool([read_run(job) for job in jobs if job.is_finished], pool_code)
    label_groups(groups)
    for group in groups:
        group.runs.sort(key=lambda run: run.identity.seed)
    others = {Group([], label=name): files for name, files in systems.items()}
    groups += others

    def named(name: str, option: str) -> list[Group]:
        found = [group for group in groups if group.label == name]
        found = found or [group for group in groups if group.answers_to(name)]
        if not found and name not in variants:
            hint = suggest(name, {*variants, *(group.label for group in groups)})
            raise UserError(printable(f"{option} names {name!r}, which is no variant. {hint}"))
        return found

    baselines = named(baseline, "--baseline") if baseline else []
    if baseline and len(baselines) != 1:
        problem = "has no finished run" if not baselines else "stands for several groups"
        choices = ", ".join(repr(group.label) for group in baselines or groups)
        raise UserError(f"The baseline {baseline!r} {problem}. Choose from: {choices}.")
    renamed = {group: new for old, new in names.items() for group in named(old, "--rename")}
    if wanted:
        groups = list(dict.fromkeys(group for name in wanted for group in named(name, "--only")))
        chosen = {*wanted, *(variant for group in groups for variant in group.variants)}
        jobs = [job for job in jobs if job.variant in (None, *chosen)]
        if not groups:
            raise _nothing_finished(jobs)
        groups += [group for group in others if group not in groups]
    _read_judged_texts(groups, others)

    # The first job sets the baseline even if only another seed of its variant has finished.
    first = wanted[0] if wanted else jobs[0].variant
    baselines = baselines or (named(first, "--only") if first else groups)
    _rename(groups, renamed)
    if not baselines:
        notes.append(f"The baseline is “{groups[0].label}”, because “{first}” has no finished run.")
    sweep = jobs[0].sweep if all(job.sweep == jobs[0].sweep for job in jobs) else None
    return Choice(groups, (baselines or groups)[0], _left_out(jobs, groups), sweep, notes)


def _read_judged_texts(groups: Sequence[Group], systems: Mapping[Group, Sequence[Path]]) -> None:
    """Unless every run has a test set, all are judged on validation."""
    if len({run.split for group in groups for run in group.runs}) > 1:
        for own in (each for group in groups for each in (group.runs, group.copies)):
            own[:] = [read_run(run.job, on_validation=True) for run in own]
    if not (runs := [run for group in groups for run in group.runs + group.copies]):
        raise UserError("A --system is scored on a run's held-out set. Name a finished run too.")
    refuse_incomparable(runs)
    for group, paths in systems.items():
        group.files = [(path, read_system(path, runs[0])) for path in paths]
        if not paths or len(set(group.outputs)) < len(paths):
            raise UserError(f"--system {group.label!r} needs a file for each seed, and no two alike.")


def _rename(groups: Sequence[Group], names: Mapping[Group, str]) -> None:
    labels = [names.get(group, group.label) for group in groups]
    for group, label in zip(groups, labels, strict=True):
        if labels.count(label) > 1 or not label.strip():
            option = "--rename" if names else "--system"
            raise UserError(f"{option} cannot call a variant {label!r}. Give each a name of its own.")
        group.label = label


def _left_out(jobs: Sequence[ListedJob], groups: Sequence[Group]) -> list[dict[str, Any]]:
    """The jobs that are not counted: "failed", "unfinished", "not started", "pruned" or "duplicate"."""
    labels: dict[str | None, str] = {name: group.label for group in groups for name in group.variants}
    unfinished = [job for job in jobs if not job.is_finished]
    found = [(job, labels.get(job.variant, job.variant), *why_unfinished(job)) for job in unfinished]
    for group in groups:
        originals = {run.identity.seed: run.job.folder for run in group.runs}
        for copy in group.copies:
            cause = f"It has the settings, seed and outputs of {originals[copy.identity.seed]}."
            found.append((copy.job, group.label, "duplicate", cause))
    return [
        {"folder": str(job.folder), "name": job.name, "variant": variant, "status": status, "cause": cause}
        | {"is_unfinished": status not in ("pruned", "duplicate")}
        for job, variant, status, cause in found
    ]


def _nothing_finished(jobs: Sequence[ListedJob]) -> UserError:
    failed = (job for job in _left_out(jobs, []) if job["status"] == "failed")
    hint = next((f"{job['name']} failed: {job['cause']}" for job in failed), "Wait for them, or resume them.")
    return UserError(printable(f"No run has finished, so there is nothing to compare. {hint}"))
