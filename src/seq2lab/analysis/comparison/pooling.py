"""Pooling runs that differ only in their seed."""

import filecmp
from collections.abc import Sequence

from seq2lab.analysis.comparison.groups import Group, partition
from seq2lab.analysis.comparison.labels import label_groups
from seq2lab.analysis.comparison.runs import FinishedRun
from seq2lab.runs.folder import WEIGHTS, RunFolder

_TRAINED_OTHERWISE = ("0.1.", "0.2.")  # these releases had other batches and another loss


def pool(runs: Sequence[FinishedRun], pool_code: bool) -> list[Group]:
    """The groups, labelled, in the order of their first runs."""
    # A sweep of 0.3.0 that was continued keeps its variants whole, unless their code is known to differ.
    in_sweeps = (run for run in runs if run.job.variant)
    variants = partition(in_sweeps, lambda run: (run.job.folder.resolve().parent, run.job.variant))
    trusted = [set(variant) for variant in variants if not code_is_known_to_differ(variant)]

    def are_seeds(run: FinishedRun, other: FinishedRun) -> bool:
        same_code = run.identity.has_code_of(other.identity) or any({run, other} <= each for each in trusted)
        return run.has_settings_of(other) and (pool_code or same_code)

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
    label_groups(groups)
    for group in groups:
        group.runs.sort(key=lambda run: run.seed)
    return groups


def code_is_known_to_differ(runs: Sequence[FinishedRun]) -> bool:
    """Earlier releases stored a hash of the code, which cannot be compared with a measured behaviour."""
    stages = [stage for run in runs for stage in run.identity.stages]
    kinds = partition(stages, lambda stage: bool(stage.behaviour))
    is_too_old = any(run.result.versions.get("seq2lab", "").startswith(_TRAINED_OTHERWISE) for run in runs)
    return is_too_old or any(not stage.has_code_of(kind[0]) for kind in kinds for stage in kind)


def _is_repetition(run: FinishedRun, other: FinishedRun) -> bool:
    weights = [RunFolder(each.job.folder).model / WEIGHTS for each in (run, other)]
    if all(path.is_file() for path in weights):
        return filecmp.cmp(weights[0], weights[1], shallow=False)
    return run.hypotheses == other.hypotheses and run.result.valid == other.result.valid
