"""The notes that qualify a verdict: why runs are pooled or kept apart, and what else differs between them."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import mean

from seq2lab.analysis.comparison.groups import Group, classes, code_is_known_to_differ, partition
from seq2lab.analysis.comparison.runs import SET_NAMES, FinishedRun, read_curve
from seq2lab.analysis.comparison.verdict import listed
from seq2lab.metrics.base import Metric
from seq2lab.runs.identity import PARENT, STEP


def notes(groups: Sequence[Group], metric: Metric) -> Iterator[str]:
    runs = [run for group in groups for run in group.runs]
    if len(tasks := partition(groups, lambda group: group.runs[0].task_name)) > 1:
        named = "; ".join(f"{alike[0].runs[0].task_name} for {listed(alike)}" for alike in tasks)
        shared = SET_NAMES[runs[0].split]
        yield f"The runs share a {shared} set but not a task ({named}), so many of their defaults differ too."
    yield from _on_settings(groups)
    yield from _on_code(groups)
    yield from _on_runs_kept_apart(groups)
    yield from _on_corpora(groups, runs)
    yield from _on_other_test_sets(groups, metric) if runs[0].split == "test" else ()
    if sampled := [group for group in groups if any(run.result.validated_on for run in group.runs)]:
        who = "the runs" if len(sampled) == len(groups) else listed(sampled)
        yield (
            f"During training, {who} scored only a sample of the validation set, for the curves and to "
            "choose the best model. The tables have the scores of the whole set."
        )
    if lacking := [group for group in groups if not all(read_curve(run, metric.name) for run in group.runs)]:
        yield f"The learning curves lack runs of {listed(lacking)}, whose metrics.csv is missing or damaged."
    threads = {run.result.threads for run in runs} - {None}
    alike_steps = partition(runs, lambda run: (run.job.variant, run.identity.facts[STEP]))
    if any(len({run.identity.split for run in alike}) > 1 for alike in alike_steps):
        yield "The runs split a step differently into batches and devices, so their speeds do not compare."
    if len({run.result.device for run in runs}) > 1 or len(threads) > 1:
        yield "The runs had different devices or numbers of threads, so their speeds do not compare."


def _on_settings(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        if len(group.variants) > 1:
            yield f"The variants {listed(group.variants)} have the same settings, and count as one."
        if changes := group.identity.changes:
            said = "; ".join(f"{key} from {old} to {new} at step {step:,}" for step, key, old, new in changes)
            name = listed([group])
            yield f"{name} was resumed with other settings, so it is not pooled with unbroken runs: {said}."


def _on_code(groups: Sequence[Group]) -> Iterator[str]:
    mixed = [group for group in groups if ", " in group.code]
    if unchecked := [group for group in mixed if not code_is_known_to_differ(group.runs)]:
        yield (
            f"The runs of {listed(unchecked)} are pooled though some began under 0.3.0, whose code cannot be "
            "checked against today's. Unless it was edited, it trains alike."
        )
    for group in mixed:
        if group not in unchecked:
            yield f"The runs of “{group}” are pooled though their code differs ({group.code})."
    pairs = combinations([group for group in groups if group not in mixed], 2)
    if suspects := dict.fromkeys(group for pair in pairs if _code_may_be_a_cause(*pair) for group in pair):
        yield (
            f"The runs of {listed(suspects)} come from different versions of the code, which may be a cause "
            "of any difference."
        )


def _code_may_be_a_cause(one: Group, other: Group) -> bool:
    """Behaviour depends on the network, the loss and any extras. Then only the commit can tell."""
    first, second = one.runs[0], other.runs[0]
    keys = first.differences(second)
    has_extras = any(_text(run) != run.result.corpus_hash for run in (first, second))
    if any(has_extras or key.startswith(("model.", "loss.")) for key in keys):
        return len({(run.result.versions.get("seq2lab"), run.result.commit) for run in (first, second)}) > 1
    return bool(keys) and not first.identity.has_code_of(second.identity)


def _on_runs_kept_apart(groups: Sequence[Group]) -> Iterator[str]:
    for alike in classes(groups, lambda a, b: set(a.runs[0].differences(b.runs[0])) <= {PARENT, "init_from"}):
        if len({group.identity.facts.get(PARENT) for group in alike} - {None}) > 1:
            yield f"{listed(alike)} were fine-tuned from different models, so they are not pooled."
    for alike in classes(groups, lambda one, other: one.runs[0].has_settings_of(other.runs[0])):
        by_code = classes(alike, lambda one, other: one.identity.has_code_of(other.identity))
        if len(by_code) > 1:
            measured = all(stage.behaviour for group in alike for stage in group.identity.stages)
            reason = "code that computes different things" if measured else "code that may differ"
            yield (
                f"The runs of {listed(alike)} have the same settings, but {reason}, so they are not pooled "
                "as seeds. --pool-code would pool them."
            )
        for twins in (each for each in by_code if len(each) > 1):
            yield (
                f"{listed(twins)} have runs with the same settings and seed, but other weights. The cause "
                "may be rounding (another machine, threads or fast paths), or an edit that was not detected. "
                "These are neither two seeds nor duplicates, so they are not pooled."
            )


def _text(run: FinishedRun) -> str:
    """The hash of its corpus, less those of the extras."""
    return run.result.corpus_hash.partition("+")[0]


def _on_corpora(groups: Sequence[Group], runs: Sequence[FinishedRun]) -> Iterator[str]:
    if len({run.sets["valid"] for run in runs}) == 1 and len(set(map(_text, runs))) > 1:
        judged = "validated and tested" if runs[0].split == "test" else "validated"
        yield f"The variants were trained on different text, and are {judged} on the same."
    for key, value in (("data.overlap_by", "source"), ("data.drop_overlap", "false")):
        lenient = [group for group in groups if group.identity.settings.get(key) == value]
        corpora = {_text(group.runs[0]) for group in lenient}
        if lenient and any(_text(run) not in corpora for run in runs):
            yield (
                f"With {key}={value}, {listed(lenient)} may have trained on {SET_NAMES[runs[0].split]} "
                f"{runs[0].task.source_noun}s that the other variants did not see, which raises a score."
            )


def _on_other_test_sets(groups: Sequence[Group], metric: Metric) -> Iterator[str]:
    several = [run.result.test_sets for group in groups for run in group.runs if run.result.test_sets]
    if several:
        yield f"The scores and intervals are those of the first test set, “{several[0][0]['name']}”."
    for digest, name in {each["hash"]: each["name"] for sets in several for each in sets[1:]}.items():
        means = []
        for group in groups:
            sets = [each for run in group.runs for each in run.result.test_sets[1:] if each["hash"] == digest]
            if scores := [each[metric.name] for each in sets if metric.name in each]:
                means.append(f"“{group}” {mean(scores):.2f} (n={len(scores)})")
        if means:
            yield f"Mean {metric.label} on “{name}”, where no difference was tested: {', '.join(means)}."
