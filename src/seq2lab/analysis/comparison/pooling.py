"""Pooling runs that differ only in their seed, labelling the groups, and saying why others stay apart."""

import filecmp
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations

from seq2lab.analysis.comparison.differences import differences, short_name, stated
from seq2lab.analysis.comparison.groups import Group, partition
from seq2lab.analysis.comparison.runs import Run
from seq2lab.runs.folder import WEIGHTS, RunFolder
from seq2lab.runs.identity import PARENT, Stage

SETTINGS_IN_A_LABEL = 3
_TRAINED_OTHERWISE = ("0.1.", "0.2.")  # these releases had other batches and another loss


def pool(runs: Sequence[Run], pool_code: bool) -> list[Group]:
    """The groups, labelled, in the order of their first runs."""
    continued = _continued_across_releases(runs)

    def are_seeds(run: Run, other: Run) -> bool:
        same_code = run.identity.has_code_of(other.identity) or any(
            {run, other} <= each for each in continued
        )
        return _same_but_for_code(run, other) and (pool_code or same_code)

    groups: list[Group] = []
    for run in runs:
        for group in groups:
            if all(are_seeds(run, other) for other in group.runs):
                twin = next((other for other in group.runs if other.seed == run.seed), None)
                if twin is None or _is_repetition(run, twin):
                    (group.copies if twin else group.runs).append(run)
                    break
        else:
            groups.append(Group([run]))
    for group, label in zip(groups, _labels_from_settings(groups), strict=True):
        group.label = next(iter(group.variants), label)
    _tell_apart(groups, _labels_from_settings)
    _tell_apart(groups, lambda alike: [_resumed_at(group) for group in alike])
    _tell_apart(groups, _codes)
    _tell_apart(groups, lambda alike: [str(group.runs[0].job.folder) for group in alike])
    for group in groups:
        group.runs.sort(key=lambda run: run.seed)
    return groups


def pooling_notes(groups: Sequence[Group]) -> Iterator[str]:
    """Why runs that look alike are kept apart, and what is in doubt about those that are pooled."""
    for group in groups:
        name = _names([group])
        if len(group.variants) > 1:
            yield f"The variants {_listed(group.variants)} have the same settings, and count as one."
        if changes := group.identity.changes:
            said = "; ".join(f"{key} from {old} to {new} at step {step:,}" for step, key, old, new in changes)
            yield f"{name} was resumed with other settings, so it is not pooled with unbroken runs: {said}."
    yield from _code_notes(groups)
    for alike in _classes(groups, lambda one, other: set(differences(one, other)) <= {PARENT, "init_from"}):
        if len({group.identity.facts.get(PARENT) for group in alike} - {None}) > 1:
            yield f"{_names(alike)} were fine-tuned from different models, so they are not pooled."
    for alike in _classes(groups, _same_but_for_code):
        by_code = _classes(alike, lambda one, other: one.identity.has_code_of(other.identity))
        if len(by_code) > 1:
            measured = all(stage.behaviour for group in alike for stage in group.identity.stages)
            reason = "code that computes different things" if measured else "code that may differ"
            yield (
                f"The runs of {_names(alike)} have the same settings, but {reason}, so they are not pooled "
                "as seeds. --pool-code would pool them."
            )
        for twins in (each for each in by_code if len(each) > 1):
            yield (
                f"{_names(twins)} have runs with the same settings and seed, but other weights. The cause "
                "may be rounding (another machine, threads or fast paths), or an edit that was not detected. "
                "These are neither two seeds nor duplicates, so they are not pooled."
            )


def _classes(groups: Sequence[Group], are_alike: Callable[[Run, Run], bool]) -> list[list[Group]]:
    return partition(
        groups, lambda group: next(each for each in groups if are_alike(each.runs[0], group.runs[0]))
    )


def _code_notes(groups: Sequence[Group]) -> Iterator[str]:
    mixed = [group for group in groups if ", " in group.code]
    if across := [group.label for group in mixed if not _are_known_to_differ(group.runs)]:
        yield (
            f"The runs of {_listed(across)} are pooled though some began under 0.3.0, whose code cannot be "
            "checked against today's. Unless it was edited, it trains alike."
        )
    for group in mixed:
        if group.label not in across:
            yield f"The runs of “{group.label}” are pooled though their code differs ({group.code})."
    suspects = {
        group.label: None
        for pair in combinations(groups, 2)
        for group in pair
        if _code_may_be_a_cause(*(each.runs[0] for each in pair)) and not set(pair) & set(mixed)
    }
    if suspects:
        yield (
            f"The runs of {_listed(suspects)} come from different versions of the code, which may be a cause "
            "of any difference."
        )


def _code_may_be_a_cause(first: Run, second: Run) -> bool:
    """Behaviour depends on the network and the loss. Where those differ, only the commit can tell."""
    keys = differences(first, second)
    if any(key.startswith(("model.", "loss.")) for key in keys):
        return len({(run.result.versions.get("seq2lab"), run.result.commit) for run in (first, second)}) > 1
    return bool(keys) and not first.identity.has_code_of(second.identity)


def _same_but_for_code(run: Run, other: Run) -> bool:
    return not differences(run, other) and run.identity.changes == other.identity.changes


def _continued_across_releases(runs: Sequence[Run]) -> list[set[Run]]:
    """A sweep of 0.3.0 that was continued keeps its variants whole, unless their code is known to differ."""
    in_sweeps = (run for run in runs if run.job.variant)
    variants = partition(in_sweeps, lambda run: (run.job.folder.resolve().parent, run.job.variant))
    return [set(alike) for alike in variants if not _are_known_to_differ(alike)]


def _are_known_to_differ(runs: Sequence[Run]) -> bool:
    """A hash of an earlier release can be held only against a hash, and a behaviour against a behaviour."""
    stages = [stage for run in runs for stage in run.identity.stages]
    kinds: list[list[Stage]] = partition(stages, lambda stage: bool(stage.behaviour))
    is_too_old = any(run.result.versions.get("seq2lab", "").startswith(_TRAINED_OTHERWISE) for run in runs)
    return is_too_old or any(not stage.has_code_of(kind[0]) for kind in kinds for stage in kind)


def _is_repetition(run: Run, other: Run) -> bool:
    weights = [RunFolder(each.job.folder).model / WEIGHTS for each in (run, other)]
    if all(path.is_file() for path in weights):
        return filecmp.cmp(weights[0], weights[1], shallow=False)
    return run.hypotheses == other.hypotheses and run.result.valid == other.result.valid


def _labels_from_settings(groups: Sequence[Group]) -> list[str]:
    described = stated([group.runs[0] for group in groups])
    if max(map(len, described)) >= SETTINGS_IN_A_LABEL:  # too many to repeat, so give each group's changes
        first = described[0]
        described = [
            {key: value for key, value in each.items() if first.get(key) != value} for each in described
        ]
    labels = []
    for group, settings in zip(groups, described, strict=True):
        shown = dict(list(settings.items())[:SETTINGS_IN_A_LABEL])
        parts = ("encoder", "attention", "decoder")
        network = " ".join(group.identity.settings.get(f"model.{part}.name", "") for part in parts)
        spelt = " ".join(f"{key}={value}" for key, value in shown.items())
        labels.append(spelt + " …" * (shown != settings) or network)
    return labels


def _resumed_at(group: Group) -> str:
    changes = [f"{short_name(key)}={old} until step {step:,}" for step, key, old, _ in group.identity.changes]
    return ", ".join(changes[:2]) + " …" * (len(changes) > 2)


def _codes(alike: Sequence[Group]) -> list[str]:
    same = all(group.identity.has_code_of(alike[0].identity) for group in alike)
    return ["" if same else f"code {group.code}" for group in alike]


def _tell_apart(groups: Sequence[Group], describe: Callable[[Sequence[Group]], list[str]]) -> None:
    for alike in partition(groups, lambda group: group.label):
        if len(alike) > 1 and len(set(details := describe(alike))) > 1:
            for group, detail in zip(alike, details, strict=True):
                group.label += f" ({detail})" if detail else ""


def _names(groups: Iterable[Group]) -> str:
    return _listed(group.label for group in groups)


def _listed(labels: Iterable[str]) -> str:
    *others, last = (f"“{label}”" for label in labels)
    return f"{', '.join(others)} and {last}" if others else last
