"""The result in words, and the notes that qualify it. Neither claims more than the intervals show."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import mean

from seq2lab.analysis.comparison.groups import Group, partition
from seq2lab.analysis.comparison.intervals import CONFIDENCE, FEWEST_SENTENCES
from seq2lab.analysis.comparison.pooling import pooling_notes
from seq2lab.analysis.comparison.records import Comparison, Difference, GroupSummary
from seq2lab.metrics.base import Description, Metric
from seq2lab.runs.identity import STEP


def verdict(record: Comparison) -> list[str]:
    groups, baseline = record["groups"], _quoted(record["baseline"])
    metric = record["metrics"][0]
    by_rank = sorted(groups, key=lambda group: group["rank"] or 0)
    rivals = [(group, found) for group in by_rank if (found := group["difference"])]
    if not rivals:
        return [
            f"There is only one variant, {baseline}, so there is nothing to compare it with. "
            f"It scores {groups[0]['test'][metric['name']]['mean']:.2f} {metric['unit']} on the test set.",
            *_missing(record),
        ]
    lines = [_ranking(by_rank, metric)]
    if record["sentences"] < FEWEST_SENTENCES:
        lines.append(
            f"There is no measurable difference: an interval needs at least {FEWEST_SENTENCES} test "
            f"sentences, and there are {record['sentences']}."
        )
        return [*lines, *_missing(record)]

    # Many findings of one kind read better as one sentence, and the table has their intervals.
    for alike in partition(rivals, lambda rival: rival[1]["outcome"] if len(rivals) > 3 else id(rival)):
        lines.append(
            _finding([group["label"] for group, _ in alike], baseline, [found for _, found in alike], metric)
        )
    if any(found["outcome"] == "no measurable difference" and found["score"] for _, found in rivals):
        lines.append("Where none was measured, a difference may still exist, anywhere in its interval.")
    if single := [group["label"] for group in by_rank if group["n"] == 1]:
        who = "each variant has" if len(single) == len(groups) else f"{_listed(single)} {_has(single)}"
        lines.append(
            f"As {who} one seed, this cannot tell whether other seeds would give the same result. "
            "Train at least three seeds of each."
        )
    elif min(group["n"] for group in groups) == 2 and any(
        found["outcome"] in ("better", "worse") for _, found in rivals
    ):
        lines.append(
            "With two seeds an interval can be too narrow. Confirm a close result with three or more."
        )
    if len(rivals) > 1:
        lines.append(f"Each variant was tested against {baseline} only; this says nothing of any other pair.")
    return [*lines, *_missing(record)]


def notes(groups: Sequence[Group], metric: Metric) -> Iterator[str]:
    """What differs between the runs besides their settings."""
    yield from pooling_notes(groups)
    runs = [run for group in groups for run in group.runs]
    if len({run.valid_set for run in runs}) == 1 and len({run.result.corpus_hash for run in runs}) > 1:
        yield "The variants were trained on different text, and are validated and tested on the same."
    for key, value in (("data.overlap_by", "source"), ("data.drop_overlap", "false")):
        lenient = [group.label for group in groups if group.identity.settings.get(key) == value]
        corpora = {group.runs[0].result.corpus_hash for group in groups if group.label in lenient}
        if lenient and any(run.result.corpus_hash not in corpora for run in runs):
            yield (
                f"With {key}={value}, {_listed(lenient)} may have trained on test sentences that the other "
                "variants did not see, which raises a score."
            )
    yield from _other_test_sets(groups, metric)
    threads = {run.result.threads for run in runs} - {None}
    alike_steps = partition(runs, lambda run: (run.job.variant, run.identity.facts[STEP]))
    if any(len({run.identity.split for run in alike}) > 1 for alike in alike_steps):
        yield "The runs split a step differently into batches and devices, so their speeds do not compare."
    if len({run.result.device for run in runs}) > 1 or len(threads) > 1:
        yield "The runs had different devices or numbers of threads, so their speeds do not compare."


def _other_test_sets(groups: Sequence[Group], metric: Metric) -> Iterator[str]:
    listed = [run.result.test_sets for group in groups for run in group.runs if run.result.test_sets]
    if listed:
        yield f"The scores and intervals are those of the first test set, {_quoted(listed[0][0]['name'])}."
    for digest, name in {each["hash"]: each["name"] for sets in listed for each in sets[1:]}.items():
        means = []
        for group in groups:
            sets = [each for run in group.runs for each in run.result.test_sets[1:] if each["hash"] == digest]
            if scores := [each[metric.name] for each in sets if metric.name in each]:
                means.append(f"{_quoted(group.label)} {mean(scores):.2f} (n={len(scores)})")
        if means:
            where = f"{_quoted(name)}, where no difference was tested"
            yield f"Mean {metric.label} on {where}: {', '.join(means)}."


def _ranking(by_rank: Sequence[GroupSummary], metric: Description) -> str:
    if by_rank[0]["rank"] is None:
        return "The variants have different validation sets, so they are not ranked."
    first = [group["label"] for group in by_rank if group["rank"] == 1]
    score = by_rank[0]["valid"][metric["name"]]["mean"]
    most = "highest" if metric["higher_is_better"] else "lowest"
    return f"On validation, {_listed(first)} {_has(first)} the {most} {metric['label']}, {score:.2f}."


def _finding(labels: Sequence[str], baseline: str, found: Sequence[Difference], metric: Description) -> str:
    """Of one variant, or of several with the same outcome."""
    outcome, gaps = found[0]["outcome"], [each["score"] for each in found]
    if len(found) == 1:
        low, high = map(_signed, found[0]["interval"] or ())
        figures = f"{_signed(gaps[0])} {metric['unit']}, {CONFIDENCE:.0%} interval {low} to {high}"
        who, are, score = _listed(labels), "is", "scores"
    else:
        figures = f"by {min(map(abs, gaps)):.2f} to {max(map(abs, gaps)):.2f} {metric['unit']}"
        who, are, score = _listed(labels), "are", "score"
    if outcome == "no measurable difference":
        if len(found) > 1:
            return f"On the test set, {who} show no measurable difference from {baseline}."
        return f"On the test set, there is no measurable difference between {who} and {baseline} ({figures})."
    if outcome in ("better", "worse"):
        return f"On the test set, {who} {are} {outcome} than {baseline} ({figures})."
    figures += "" if metric["higher_is_better"] else "; lower is better"
    return f"In these runs, {who} {score} {outcome} than {baseline} on the test set ({figures})."


def _missing(record: Comparison) -> Iterator[str]:
    counts = Counter(job["status"] for job in record["left_out"] if job["status"] != "duplicate")
    if counts:
        kinds = ", ".join(f"{count} {status}" for status, count in counts.items())
        bias = " A variant looks better without its failures." if "failed" in counts else ""
        yield f"Not every job is counted ({kinds}), so this result may change.{bias}"


def _signed(number: float) -> str:
    return f"{number:+.2f}".replace("-", "−") if number else "0.00"


def _quoted(label: str) -> str:
    return f"“{label}”"


def _has(labels: Sequence[str]) -> str:
    return "has" if len(labels) == 1 else "have"


def _listed(labels: Iterable[str]) -> str:
    *others, last = map(_quoted, labels)
    return f"{', '.join(others)} and {last}" if others else last
