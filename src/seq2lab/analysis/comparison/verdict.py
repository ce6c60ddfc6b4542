"""The result of a comparison in words, which claim no more than the intervals show."""

from collections.abc import Iterable, Iterator, Sequence

from seq2lab.analysis.comparison.groups import partition
from seq2lab.analysis.comparison.intervals import CONFIDENCE, FEWEST_SENTENCES, NO_DIFFERENCE, NO_VERDICT
from seq2lab.metrics.caveats import BEYOND_LIMIT, CUT, PRETRAINING, SEEN, caveats
from seq2lab.metrics.significance import signed
from seq2lab.report.comparison.tables import TRAINING_DATA, Record, examples_of, ranked


def verdict(record: Record) -> Iterator[str]:
    groups, split, where = ranked(record), record["judged_on"], f"the {record['set_name']} set"
    baseline, metric = listed([record["baseline"]]), record["metrics"][0]
    if len(groups) == 1:
        yield (
            f"There is only one variant, {baseline}, so there is nothing to compare it with. "
            f"It scores {groups[0][split][metric['name']]['mean']:.2f} {metric['unit']} on "
            f"{'training data' if record['test_name'] == TRAINING_DATA else where}."
        )
    elif record["sentences"] < FEWEST_SENTENCES and not any(group["counts"][SEEN] for group in groups):
        yield _ranking(groups, metric)
        yield (
            f"There is no measurable difference: an interval needs at least {FEWEST_SENTENCES} "
            f"{examples_of(record)}, and there are {record['sentences']}."
        )
    else:
        yield _ranking(groups, metric)
        rivals = [group for group in groups if group["difference"]]
        # Many findings of one kind read better as one sentence, and the table has their intervals.
        by_outcome = partition(rivals, lambda group: group["difference"]["outcome"])
        for alike in by_outcome if len(rivals) > 3 else [[group] for group in rivals]:
            yield _finding(alike, baseline, record)
        yield from _limits_of_the_test(groups, baseline)
    if metric["name"] in (lead := record["first_sentences"] or {}).get(split, {}):
        copying, score = f"the {lead['label']}", lead[split][metric["name"]]
        yield f"Copying {copying} of each source scores {score:.2f} {metric['unit']} on {where}."
        if lead["difference"]["interval"]:
            yield _finding([lead | {"label": lead["variant"]}], copying, record)
    yield from record["caveats"]
    if counts := record["unfinished"]:
        kinds = ", ".join(f"{count} {status}" for status, count in counts.items())
        bias = " A variant looks better without its failures." if "failed" in counts else ""
        yield f"Not every job is counted ({kinds}), so this result may change.{bias}"


def qualifications(record: Record) -> Iterator[str]:
    """What the reader of the scores must know: of training on the held-out sets, and of the length limit."""
    groups, noun = record["groups"], f"{record['set_name']} {record['source_noun']}"
    if record["judged_on"] == "valid":
        yield (
            "At least one run has no test set, so all are judged on the validation set. That set also chose "
            "each run's best model, so these scores flatter the runs."
        )
    if systems := [group for group in groups if group["is_system"]]:
        yield f"Of {_labels(systems)}, only the outputs are known. Each file counts as one seed."
    for keys in ((SEEN,), (CUT, BEYOND_LIMIT)):
        if affected := [group for group in groups if any(group["counts"][key] for key in keys)]:
            most = {key: max(group["counts"][key] for group in affected) for key in keys}
            [sentence] = caveats(most | {"sentences": record["sentences"]}, noun, setting=None)
            worst = ", in the worst run" * (sum(group["n"] for group in affected) > 1)
            yield f"For {_labels(affected)}{worst}: {sentence[0].lower()}{sentence[1:]}"
    tested = [group for group in groups if not group["difference"] or group["difference"]["interval"]]
    if len(tested) > 1 and any(group["counts"][SEEN] for group in tested):  # the baseline is among them
        yield f"A difference with an interval leaves out the {noun}s that either side has trained on."
    if pretrained := [group for group in groups if group["pretrained"]]:
        yield f"{_labels(pretrained)} began from a pretrained model. {PRETRAINING.format(noun)}"
    if affected := [group for group in groups if group["kept_first_weights"]]:
        yield f"{_have(affected)} a run that fine-tuning did not improve, and that kept its first weights."
    if unknown := [group for group in groups if not (group["overlap_is_known"] or group["pretrained"])]:
        yield f"It is unknown whether {_have(unknown)} trained on {noun}s, which would raise a score."
    if affected := [group for group in groups if group["valid_is_training_data"] and group["test"]]:
        yield f"For {_labels(affected)}, the validation score is a score on training data."


def listed(names: Iterable[object]) -> str:
    """As in: “a”, “b” and “c”."""
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _labels(groups: Iterable[Record]) -> str:
    return listed(group["label"] for group in groups)


def _ranking(groups: Sequence[Record], metric: Record) -> str:
    if groups[0]["rank"] is None:
        return "The variants have different validation sets, so they are not ranked."
    first = [group for group in groups if group["rank"] == 1]
    score = groups[0]["valid"][metric["name"]]["mean"]
    most = "highest" if metric["higher_is_better"] else "lowest"
    among = " among the runs" * groups[-1]["is_system"]
    return f"On validation, {_have(first)} the {most} {metric['label']}{among}, {score:.2f}."


def _finding(groups: Sequence[Record], baseline: str, record: Record) -> str:
    """Of one variant, or of several with the same outcome."""
    who, found, metric = _labels(groups), groups[0]["difference"], record["metrics"][0]
    where = f"the {record['set_name']} set"
    if found["outcome"] == NO_VERDICT:
        return f"There is no verdict on {who} against {baseline}, because a side has trained on {where}."
    if len(groups) == 1 and not found["interval"]:
        return f"Too few {record['set_name']} examples remain to tell {who} from {baseline}."
    if len(groups) == 1:
        gap, low, high = map(signed, [found["score"], *found["interval"]])
        figures = f"{gap} {metric['unit']}, {CONFIDENCE:.0%} interval {low} to {high}"
        are, score = "is", "scores"
    else:
        gaps = [abs(group["difference"]["score"]) for group in groups]
        figures = f"by {min(gaps):.2f} to {max(gaps):.2f} {metric['unit']}"
        are, score = "are", "score"
    figures = f"mean over {len(record['corpora'])} corpora: " * bool(record["corpora"]) + figures
    if (outcome := found["outcome"]) == NO_DIFFERENCE:
        if len(groups) > 1:
            return f"On {where}, {who} show no measurable difference from {baseline}."
        return f"On {where}, there is no measurable difference between {who} and {baseline} ({figures})."
    if outcome in ("better", "worse"):
        return f"On {where}, {who} {are} {outcome} than {baseline} ({figures})."
    figures += "" if metric["higher_is_better"] else "; lower is better"
    return f"In these runs, {who} {score} {outcome} than {baseline} on {where} ({figures})."


def _limits_of_the_test(groups: Sequence[Record], baseline: str) -> Iterator[str]:
    found = [group["difference"] for group in groups if (group["difference"] or {}).get("interval")]
    if not found:
        return
    if any(each["outcome"] == NO_DIFFERENCE and each["score"] for each in found):
        yield "Where none was measured, a difference may still exist, anywhere in its interval."
    if single := [group for group in groups if group["n"] == 1]:
        yield (
            f"As {'each variant has' if len(single) == len(groups) else _have(single)} one seed, this cannot "
            "tell whether other seeds would give the same result. Train at least three seeds of each."
        )
    elif any(group["n"] == 2 for group in groups) and any(each["outcome"] == NO_DIFFERENCE for each in found):
        yield "With two seeds an interval is very wide. Train at least three seeds of each."
    if len(found) > 1:
        yield f"Each variant was compared with {baseline} only; this says nothing of any other pair."


def _have(groups: Sequence[Record]) -> str:
    return f"{_labels(groups)} {'has' if len(groups) == 1 else 'have'}"
