"""A comparison's tables and captions as plain strings, which each output then escapes in its own way."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from seq2lab.metrics.significance import signed

Record = Mapping[str, Any]  # what `seq2lab compare --json` prints, or a part of it

NOTHING = "–"
NO_VERDICT = "no verdict"
TRAINING_DATA = "Training-data"  # the `test_name` of a set that every run has trained on
MOST_WAITING = 4  # jobs that have not started and still get a row each


class Table(NamedTuple):
    """A table whose cells are text."""

    caption: str
    columns: list[str]
    rows: list[list[str]]
    words: tuple[int, ...] = (0,)  # the columns that hold words; the others hold figures
    best: tuple[tuple[int, int], ...] = ()  # the row and the column of each best score


def ranked(record: Record) -> list[Record]:
    return sorted(record["groups"], key=lambda group: group["rank"] or math.inf)


def all_jobs(record: Record) -> list[Record]:
    """Those that are counted, and those that are left out."""
    return [*(run for group in record["groups"] for run in group["runs"]), *record["left_out"]]


def main_metric(record: Record) -> tuple[str, str]:
    """The name and the label of the metric by which the variants are ranked and tested."""
    return record["metrics"][0]["name"], record["metrics"][0]["label"]


def directed_label(record: Record) -> str:
    return main_metric(record)[1] + ("" if record["metrics"][0]["higher_is_better"] else " (lower is better)")


def plural(record: Record) -> str:
    return f"{record['source_noun']}s"


def examples_of(record: Record) -> str:
    """As in "test sentences"."""
    return f"{record['set_name']} {plural(record)}"


def signature(record: Record) -> str:
    name, label = main_metric(record)
    return f"{label}: {record['signatures'][name]}"


def about(record: Record) -> str:
    size = f"{record['sentences']:,} {'synthetic ' * record['synthetic']}{examples_of(record)}"
    size += ", which are training data" * (record["test_name"] == TRAINING_DATA)
    size += f", mean over {len(record['corpora'])} corpora" * bool(record["corpora"])
    return f"{record['task']}, {size}"


def _score_columns(record: Record, metrics: Sequence[Record]) -> dict[str, tuple[str, Record]]:
    """Under its heading, each one's set and metric. Validation has one unless it judges the runs too."""
    split, main = record["judged_on"], metrics[0]
    valid = {f"Valid {main['label']}": ("valid", main)} if split == "test" else {}
    return valid | {f"{record['test_name']} {metric['label']}": (split, metric) for metric in metrics}


def scores_table(record: Record) -> Table:
    columns = _score_columns(record, record["metrics"])
    order = f"Ranked by validation {directed_label(record)}" if record["best"] else "Not ranked"
    rows = [
        [
            group["label"],
            str(group["n"]),
            *(_spread((group[split] or {}).get(metric["name"]), 2) for split, metric in columns.values()),
            *([NOTHING] * 3 if group["is_system"] else _costs(group)),
        ]
        for group in ranked(record)
    ]
    if lead := record["first_sentences"]:
        found = (lead[split].get(metric["name"]) for split, metric in columns.values())
        scores = (NOTHING if score is None else f"{score:.2f}" for score in found)
        rows.append([f"The {lead['label']}", NOTHING, *scores, *[NOTHING] * 3])
    comparable = ("valid", "test") if record["best"] else ("test",)
    scored = {n: metric for n, (split, metric) in enumerate(columns.values(), 2) if split in comparable}
    return Table(
        f"{order}; mean ± standard deviation over n seeds.",
        ["Variant", "n", *columns, "Parameters", "Training", "Tokens/s"],
        rows,
        best=tuple(_best_cells(rows, scored)),
    )


def _best_cells(rows: list[list[str]], metrics: Mapping[int, Record]) -> Iterator[tuple[int, int]]:
    """In the column of each of the `metrics`. Means that look equal in the table are equally good."""
    for column, metric in metrics.items():
        shown = {row: cells[column] for row, cells in enumerate(rows) if cells[column] != NOTHING}
        means = {row: float(cell.split()[0]) for row, cell in shown.items()}
        best = (max if metric["higher_is_better"] else min)(means.values())
        yield from ((row, column) for row, mean in means.items() if mean == best and len(means) > 1)


def differences_table(record: Record) -> Table:
    rows = [
        [group["label"], signed(found["score"]), _interval(found), _p(found["p_value"]), _outcome(found)]
        for group in ranked(record)
        if (found := group["difference"])
    ]
    return Table(
        f"{record['test_name']} {directed_label(record)} against “{record['baseline']}”. {coverage(record)}",
        ["Variant", "Difference", f"{record['confidence']:.0%} interval", "p", "Outcome"],
        rows,
        words=(0, 4),
    )


def summary_table(record: Record) -> Table:
    """The scores with the differences beside them, for a document."""
    scores = scores_table(record)
    if len(record["groups"]) == 1:
        return scores._replace(caption=f"{about(record)}. {scores.caption}")
    cells = [_difference(group["difference"]) for group in ranked(record)]
    cells += [NOTHING] * bool(record["first_sentences"])
    at = 3 + (record["judged_on"] == "test")  # after the score that it is a difference of
    return Table(
        f"{about(record)}. {scores.caption} {coverage(record)}{_dagger(cells)}",
        [*scores.columns[:at], f"Difference, {record['confidence']:.0%} interval", *scores.columns[at:]],
        [[*row[:at], cell, *row[at:]] for row, cell in zip(scores.rows, cells, strict=True)],
        best=tuple((row, column + (column >= at)) for row, column in scores.best),
    )


def corpora_table(record: Record) -> Table:
    """It has no rows unless the scores are means over a mixture's corpora."""
    score = f"{record['test_name']} {main_metric(record)[1]}"
    rows = [
        [f"{name}: {group['label']}", _spread(own["score"], 2), _difference(own["difference"])]
        for name, group in product(record["corpora"], ranked(record))
        if (own := group["by_corpus"][name])
    ]
    caption = f"{score} on each corpus. The verdict is on their mean; each interval here is for one corpus."
    columns = ["Corpus: variant", score, f"Difference, {record['confidence']:.0%} interval"]
    return Table(caption + _dagger([row[-1] for row in rows]), columns, rows)


def new_ngrams_table(record: Record) -> Table:
    """It has no rows unless the runs were scored by ROUGE."""
    orders = sorted({order for group in record["groups"] for order in group["new_ngrams"]})
    rows = [
        [group["label"], *(_spread(new[n], 1) if n in new else NOTHING for n in orders)]
        for group in ranked(record)
        if (new := group["new_ngrams"])
    ]
    caption = f"The percentage of the {record['set_name']} outputs' n-grams that are not in their source."
    return Table(caption, ["Variant", *(f"New {order}-grams" for order in orders)], rows)


def lengths_table(record: Record, deviations: bool = False) -> Table:
    side, buckets, groups = record["length_side"], record["buckets"], ranked(record)
    rows = [[group["label"], *(_spread(b, 1, deviations) for b in group["by_length"])] for group in groups]
    corpora = ", and over the corpora that have such lengths" * bool(record["corpora"])
    return Table(
        f"{record['test_name']} {main_metric(record)[1]} by the length of the {side}; "
        f"mean {'± standard deviation ' * deviations}over the seeds{corpora}.",
        [f"{side.capitalize()} {record['length_unit']}", *(bucket["label"] for bucket in buckets)],
        [*rows, [plural(record).capitalize(), *(f"{bucket['sentences']:,}" for bucket in buckets)]],
    )


def settings_table(record: Record) -> Table:
    """It has no rows where the labels say it all."""
    rows = [
        [group["label"], " ".join(f"{key}={value}" for key, value in group["settings"].items()) or NOTHING]
        for group in ranked(record)
    ]
    needed = not all(group["described"] for group in record["groups"])
    return Table("The settings that differ.", ["Variant", "Settings"], rows if needed else [], words=(0, 1))


def runs_table(record: Record) -> Table:
    name, columns = main_metric(record)[0], _score_columns(record, record["metrics"][:1])
    splits = [split for split, _ in columns.values()]
    rows = [
        [group["label"], run["folder"]]
        + ([NOTHING] * 2 if group["is_system"] else [str(run["seed"]), f"{run['steps']:,}"])
        + [f"{group[key][name]['values'][place]:.2f}" if group[key] else NOTHING for key in splits]
        for group in ranked(record)
        for place, run in enumerate(group["runs"])
    ]
    return Table("", ["Variant", "Folder", "Seed", "Steps", *columns], rows, words=(0, 1))


def left_out_table(record: Record) -> Table:
    rows = [[job["name"], job["status"], job["cause"]] for job in record["left_out"]]
    if len(waiting := [row for row in rows if row[1] == "not started"]) > MOST_WAITING:
        rows = [*(row for row in rows if row not in waiting), [f"{len(waiting)} jobs", "not started", ""]]
    return Table("Not counted.", ["Job", "Status", "Cause"], rows, words=(0, 1, 2))


def coverage(record: Record) -> str:
    """What the intervals allow for."""
    found = [group["difference"] for group in record["groups"] if group["difference"]]
    if not (seeds := {each["covers_seeds"] for each in found if each["interval"]}):
        unseen = "unseen " * any(each["outcome"] == NO_VERDICT for each in found)
        return f"There are too few {unseen}{examples_of(record)} for an interval."
    what = f"the choice of {'seeds and of ' * (seeds == {True})}{examples_of(record)}"
    if seeds == {True, False}:
        what += ", and of seeds where both sides have several"
    elif seeds == {False}:
        what += f", but not {'fully ' * any(each['seed_variance'] is not None for each in found)}of seeds"
    if len(found) == 1:
        return f"The interval covers {what}."
    return f"The intervals cover {what}, and allow for {len(found)} comparisons."


def figures_table(record: Record) -> tuple[list[str], list[list[Any]]]:
    """Columns and rows of unrounded numbers. A variant without a finished run has n = 0."""
    rows = [_figures(group, record) for group in ranked(record)]
    labels = [row["variant"] for row in rows]
    absent = [job["variant"] or job["name"] for job in record["left_out"] if job["is_unfinished"]]
    rows += [{"variant": label, "n": 0} for label in dict.fromkeys(absent) if label not in labels]
    for row in rows:
        row["not_finished"] = absent.count(row["variant"])
    columns = list(dict.fromkeys(column for row in rows for column in row))
    return columns, [[row.get(column) for column in columns] for row in rows]


def _figures(group: Record, record: Record) -> dict[str, Any]:
    found, judged_on, main = group["difference"] or {}, record["judged_on"], main_metric(record)[0]
    low, high = found.get("interval") or (None, None)
    row = {"variant": group["label"], "rank": group["rank"], "n": group["n"], "not_finished": 0}
    for split in ("valid", "test"):
        for name, spread in (group[split] or {}).items():
            row |= _mean_and_deviation(f"{split}_{name}", spread)
    row |= {"difference": found.get("score"), "low": low, "high": high, "p_value": found.get("p_value")}
    row["outcome"] = _outcome(found) if found else "baseline"
    row |= group["counts"]
    for name, corpus in group["by_corpus"].items():
        row |= _mean_and_deviation(f"{judged_on}_{main}_of_{name}", corpus["score"])
    lead = record["first_sentences"][judged_on] if record["first_sentences"] else {}
    row |= {f"first_sentences_{name}": lead[name] for name in group[judged_on] if name in lead}
    row |= {f"new_{order}grams": spread["mean"] for order, spread in group["new_ngrams"].items()}
    row["parameters"] = group["parameters"] and group["parameters"]["mean"]
    for name in ("train_seconds", "tokens_per_second"):
        row |= _mean_and_deviation(name, group[name])
    for bucket, each in zip(record["buckets"], group["by_length"], strict=True):
        row[f"{main}_length_{bucket['shortest']}_{bucket['longest']}"] = each["mean"]
    return row


def _mean_and_deviation(name: str, spread: Record | None) -> dict[str, float | None]:
    return {name: spread["mean"], f"{name}_sd": spread["deviation"]} if spread else {}


def _spread(spread: Record | None, digits: int, deviation: bool = True) -> str:
    if not spread:
        return NOTHING
    figures = spread["mean"], spread["deviation"] if deviation else None
    return " ± ".join(f"{figure:.{digits}f}" for figure in figures if figure is not None)


def _interval(found: Record) -> str:
    return "[{}, {}]".format(*map(signed, found["interval"])) if found["interval"] else "[none]"


def _difference(found: Record | None) -> str:
    mark = "†" if found and found["interval"] and not found["covers_seeds"] else ""
    return f"{signed(found['score'])} {_interval(found)}{mark}" if found else "baseline"


def _dagger(cells: Sequence[str]) -> str:
    return " † A side has one seed." * any(cell.endswith("†") for cell in cells)


def _outcome(found: Record) -> str:
    return found["outcome"] + " (one seed)" * (not found["covers_seeds"] and found["outcome"] != NO_VERDICT)


def _p(value: float | None) -> str:
    return NOTHING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def _costs(group: Record) -> list[str]:
    size, time, speed = (group[key]["mean"] for key in ("parameters", "train_seconds", "tokens_per_second"))
    return [f"{size / 1e6:.2f} M" if size >= 1e5 else f"{size:,.0f}", _duration(time), f"{speed:,.0f}"]


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
