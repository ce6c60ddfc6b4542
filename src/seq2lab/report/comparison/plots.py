"""A comparison's plots. A variant has the same colour, marker and dashes in all of them."""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from seq2lab.metrics.significance import signed
from seq2lab.report.comparison import style
from seq2lab.report.comparison.style import BASELINE, FAINT_INK, INK, WIDTH, Keywords, Look, users_text
from seq2lab.report.comparison.tables import Record, about, directed_label, main_metric, plural, ranked

FEW = 4  # variants; the bands and figures of more would hide each other


def plot_files(
    record: Record, kinds: Sequence[str], captions: bool = True, only: str | None = None, width: float = WIDTH
) -> dict[str, dict[str, bytes]]:
    """Each plot that the record has data for, by name, as a file of each of the `kinds`.

    The kind "txt" is the plot's caption, for a paper that sets it beneath a plot without `captions`.
    """
    files = {}
    with style.styled(width):
        for name, draw in PLOTS.items():
            stem = name.replace("score", main_metric(record)[0])
            if only in (None, stem) and (figure := draw(record, captions=captions)):
                # Laid out once, so that a file does not depend on which other kinds were asked for.
                figure.draw_without_rendering()
                figure.set_layout_engine("none")
                files[stem] = {kind: style.encoded(figure, kind) for kind in kinds}
    return files


def by_length(record: Record, captions: bool = True) -> Figure:
    figure = style.new_figure(3.5)
    axes, below = figure.subplots(2, sharex=True, height_ratios=[5.5, 1])
    positions, series = np.arange(len(record["buckets"])), _series(record)
    has_bands = len(series) <= FEW and len(positions) > 1
    for rank, (group, own) in enumerate(series):
        scores = np.array([bucket["values"] for bucket in group["by_length"]])
        low, high = scores.min(1), scores.max(1)
        if has_bands:
            axes.fill_between(positions, low, high, color=own.colour, alpha=0.2, linewidth=0)
        else:
            axes.vlines(positions, low, high, color=own.colour, alpha=0.6, linewidth=1)
        line = own.line | ({} if len(series) <= FEW else {"linewidth": 1.1, "markersize": 5.5})
        axes.plot(positions, scores.mean(1), **line, clip_on=False, zorder=3 - rank / 1000)
    _score_axis(axes, f"{record['test_name']} {directed_label(record)}")
    if has_bands:
        for end, side in ((0, -1), (-1, 1)):
            means = [group["by_length"][end]["mean"] for group, _ in series]
            _write_scores(axes, positions[end], means, side)
    key = f"Lines: the mean of {_seeds(series)}; {'bands' if has_bands else 'bars'}: lowest to highest."
    caption = f"{about(record)}.", "One seed each." if _seeds(series) == "1 seed" else key
    figure.set_label(" ".join(caption))
    if captions:
        axes.set_title("", pad=8).update(users_text(*caption, longest=100))
    axes.tick_params(axis="x", length=0)
    _draw_counts(below, record)
    figure.align_ylabels()
    style.add_legend(figure, {group["label"]: own for group, own in series})
    return figure


def differences(record: Record, captions: bool = True) -> Figure | None:
    rivals = [(group, own) for group, own in _series(record) if (group["difference"] or {}).get("interval")]
    if not rivals:
        return None
    figure, axes = _rows([group["label"] for group, _ in rivals])
    axes.axvline(0, color=BASELINE.colour, linewidth=1, linestyle=(0, BASELINE.dashes))
    found = [group["difference"] for group, _ in rivals]
    for row, (each, (_, own)) in enumerate(zip(found, rivals, strict=True)):
        ends: Keywords = {"marker": "|", "markersize": 7, "markeredgewidth": 1.2}
        dashes = "-" if each["covers_seeds"] else (0, (1.2, 1.4))
        axes.plot(each["interval"], [row, row], color=own.colour, linewidth=1.6, linestyle=dashes, **ends)
        axes.plot(each["score"], row, **own.point)
    _write_beside(axes, [signed(each["score"]) for each in found])
    axes.set_xlabel(f"Difference in {record['test_name'].lower()} {directed_label(record)}")
    allowance = f", allowing for {len(rivals)} comparisons" if len(rivals) > 1 else ""
    single = "" if all(each["covers_seeds"] for each in found) else " Dotted: a side has one seed."
    bars = f"Bars: {record['confidence']:.0%} intervals{allowance}.{single}"
    baseline = users_text(record["baseline"], longest=48)["text"]
    _heading(figure, [f"{about(record)}.", f"The dashed line is “{baseline}”.", bars], captions)
    return figure


def seeds(record: Record, captions: bool = True) -> Figure:
    series = _series(record)
    figure, axes = _rows([group["label"] for group, _ in series])
    name, lead = main_metric(record)[0], record["first_sentences"]
    spreads = [group[record["judged_on"]][name] for group, _ in series]
    for row, (spread, (_, own)) in enumerate(zip(spreads, series, strict=True)):
        scores = spread["values"]
        heights = row + 0.45 * ((np.arange(len(scores)) + 0.5) / len(scores) - 0.5)  # so none hides another
        axes.plot(scores, heights, linestyle="none", **own.point)
        axes.vlines(spread["mean"], row - 0.36, row + 0.36, color=INK, linewidth=1, zorder=1)
    _write_beside(axes, [f"{spread['mean']:.2f}" for spread in spreads])
    axes.set_xlabel(f"{record['test_name']} {directed_label(record)}")
    key = [f"{about(record)}.", "Points: the seeds; upright lines and figures: their means."]
    if lead and (score := lead[record["judged_on"]].get(name)) is not None:
        axes.axvline(score, color=FAINT_INK, linewidth=1, linestyle=(0, BASELINE.dashes))
        key.append(f"The dashed line is the {lead['label']} of each source, {score:.2f}.")
    _heading(figure, key, captions)
    return figure


def curves(record: Record, x: str, y: str, captions: bool = True) -> Figure | None:
    def logged(group: Record) -> list[Any]:
        curves = ([point for point in run["curve"] if point[y] is not None] for run in group["runs"])
        return list(filter(None, curves))

    series = [(group, own) for group, own in _series(record) if logged(group)]
    if not series:
        return None
    longest = max(point["train_seconds"] for group, _ in series for curve in logged(group) for point in curve)
    unit = "seconds" if longest < 180 else "minutes" if longest < 10800 else "hours"
    scale = 1 if x == "step" else {"seconds": 1, "minutes": 60, "hours": 3600}[unit]
    figure = style.new_figure(3.0)
    axes = figure.subplots()
    for rank, (group, own) in enumerate(series):
        runs = [np.array([(p[x] / scale, p[y]) for p in curve]) for curve in logged(group)]
        for points in runs if len(runs) > 1 and len(series) <= FEW else []:
            axes.plot(*points.T, color=own.colour, alpha=0.35, linewidth=0.6)
        # Only as far as every seed got: a mean over fewer would jump when one stops early.
        mean = np.mean([points[: min(map(len, runs))] for points in runs], axis=0)
        line: Keywords = own.line | ({} if len(series) <= FEW else {"linewidth": 1.1})
        axes.plot(*mean.T, **line, markevery=math.ceil(len(mean) / 12), clip_on=False, zorder=3 - rank / 1000)
    _score_axis(axes, f"Validation {directed_label(record)}" if y == "score" else "Validation loss per token")
    axes.set_xlabel("Training steps" if x == "step" else f"Training time, in {unit}")
    axes.set_xlim(left=0)
    if x == "step":
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    shares = {g["label"]: _shares(point for curve in logged(g) for point in curve) for g, _ in series}
    key, differ = [], len(set(shares.values())) > 1
    if set(shares.values()) != {"all"}:
        share = "the legend's share" if differ else next(iter(shares.values()))
        key.append(f"Scored on a sample: {share} of the validation set.")
    if _seeds(series) != "1 seed":
        key.append(f"Lines: the mean of {_seeds(series)}{'; thin lines: each seed' * (len(series) <= FEW)}.")
    for group in ranked(record):
        if not group["is_system"] and (n := group["n"] - len(logged(group))):
            key.append(f"Left out, with no curve in metrics.csv: {n} run{'s' * (n > 1)} of {group['label']}.")
    subject = f"{record['task']}, on the {'synthetic ' * record['synthetic']}validation set."
    figure.set_label(" ".join([subject, *key]))
    if captions:
        axes.set_title("").update(users_text(*key, longest=100))
    style.add_legend(figure, {g["label"] + f" (on {shares[g['label']]})" * differ: own for g, own in series})
    return figure


PLOTS: dict[str, Callable[..., Figure | None]] = {
    "differences": differences,
    "seeds": seeds,
    "score-by-length": by_length,
    "score-by-step": partial(curves, x="step", y="score"),
    "score-by-time": partial(curves, x="train_seconds", y="score"),
    "loss-by-step": partial(curves, x="step", y="loss"),
}


def _series(record: Record) -> list[tuple[Record, Look]]:
    """From the best down. Looks go by the given order, so they do not change with the scores."""
    rivals = [group["label"] for group in record["groups"] if group["difference"]]
    looks = {label: style.look(index) for index, label in enumerate(rivals)}
    return [(group, looks.get(group["label"], BASELINE)) for group in ranked(record)]


def _seeds(series: Sequence[tuple[Record, Look]]) -> str:
    fewest, most = (pick(group["n"] for group, _ in series) for pick in (min, max))
    return "1 seed" if most == 1 else f"{most} seeds" if fewest == most else f"{fewest} to {most} seeds"


def _shares(points: Iterable[Record]) -> str:
    """How much of the validation set was scored at the `points` of a curve."""
    shares = sorted({point["share_of_set"] for point in points})
    ends = ("all" if share == 1 else f"{min(99, 100 * share):.2g}%" for share in (shares[0], shares[-1]))
    return " to ".join(dict.fromkeys(ends))


def _heading(figure: Figure, lines: Sequence[str], is_drawn: bool) -> None:
    figure.set_label(" ".join(lines))
    if is_drawn:
        figure.suptitle("", fontsize=7.5, color=FAINT_INK).update(users_text(*lines, longest=100))
        figure.set_figheight(figure.get_figheight() + 0.13 * len(lines))


def _score_axis(axes: Axes, label: str) -> None:
    """From zero, unless that would squeeze the lines together; and not far beyond 100, unless the data is."""
    low, high = axes.get_ylim()
    bottom = 0 if low < 0.33 * high and axes.dataLim.y0 >= 0 else low
    axes.set_ylim(bottom, max(1, min(high, 102)) if axes.dataLim.y1 < 101 else high)
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.set_ylabel(label)
    axes.grid(axis="y")


def _draw_counts(axes: Axes, record: Record) -> None:
    """A bar for the number of examples in each length bucket."""
    positions = np.arange(len(record["buckets"]))
    counts = [bucket["sentences"] for bucket in record["buckets"]]
    bars = axes.bar(positions, counts, width=0.62, color="#c4ccd8")
    axes.bar_label(bars, [f"{count:,}" for count in counts], fontsize=7.5, color=FAINT_INK, padding=1.5)
    labels = [bucket["label"] for bucket in record["buckets"]]
    is_crowded = len(labels) * max(map(len, labels)) > 9 * style.figure_width()  # characters to the inch
    axes.set_xticks(positions, labels, rotation=30 if is_crowded else 0)
    axes.set(xlim=(-0.7, len(positions) - 0.3), ylim=(0, 1.55 * max(counts)), yticks=[])
    axes.set_xlabel(f"Length of the {record['length_side']}, in {record['length_unit']}")
    axes.set_ylabel(plural(record).capitalize(), fontsize=7.5, color=FAINT_INK)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="x", length=0)


def _write_scores(axes: Axes, x: float, scores: list[float], side: int) -> None:
    """Beside the lines' ends, pushed apart where they would touch."""
    room = 0.056 * np.ptp(axes.get_ylim())
    ordered = np.sort(scores)
    steps = room * np.arange(len(ordered))
    upwards = np.maximum.accumulate(ordered - steps) + steps
    downwards = np.minimum.accumulate((ordered - steps)[::-1])[::-1] + steps
    for score, y in zip(ordered, (upwards + downwards) / 2, strict=True):
        text = axes.annotate(f"{score:.1f}", (x, y), (6 * side, 0), textcoords="offset points", fontsize=7.5)
        text.set(ha="left" if side > 0 else "right", va="center_baseline", annotation_clip=False)
        text.set_bbox({"color": "white", "pad": 0})  # over the grid


def _rows(labels: Sequence[str]) -> tuple[Figure, Axes]:
    """A plot with a row for each label, from the top down."""
    scale = style.figure_width() / WIDTH
    room = round(26 * scale)  # characters
    wrapped = [textwrap.wrap(label, room, max_lines=78 // room, placeholder=" …") for label in labels]
    figure = style.new_figure(0.85 + (0.14 + 0.14 * max(map(len, wrapped))) * len(labels))
    axes = figure.subplots()
    shown = [users_text(*lines) for lines in wrapped]
    axes.set_yticks(range(len(labels)), [each["text"] for each in shown])
    for text, each in zip(axes.get_yticklabels(), shown, strict=True):
        text.set_fontfamily(each["fontfamily"])
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, pad=6)
    axes.xaxis.set_major_locator(MaxNLocator(round(8 * scale**2), steps=[1, 2, 5, 10]))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return figure, axes


def _write_beside(axes: Axes, figures: Sequence[str]) -> None:
    for row, text in enumerate(figures):
        where: Keywords = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
        axes.annotate(text, (1, row), (38, 0), ha="right", va="center_baseline", fontsize=8.5, **where)
