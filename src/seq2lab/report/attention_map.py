"""A picture of attention: source pieces across, target pieces down, darker for more weight.

Maps are drawn at every validation, so the layout is worked out here and labels are plain texts:
matplotlib's ticks and layout engines would take most of the time. Lengths are in points.
"""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from seq2lab.atomic import atomic_file
from seq2lab.report.fonts import drawable

_DPI = 108
_LARGEST_CELL = 30.0
_LARGEST_GRID = 880.0  # cells shrink so that the longer side fits in this
_LARGEST_TYPE, _SMALLEST_TYPE = 13.0, 8.0
_LONGEST_LABEL = 20  # characters
_MARGIN, _GAP, _SCALE_WIDTH = 14.0, 6.0, 36.0
_INK, _FAINT_INK, _RULE = "#1f2937", "#6b7280", "#d9e0ea"
_SHADES = LinearSegmentedColormap.from_list("attention", ["#f8fafd", "#9cc7ee", "#3f83d4", "#14306e"])


class _Label(NamedTuple):
    text: str
    families: list[str]
    width: float  # for type of size 1


def attention_figure(
    source: Sequence[str], target: Sequence[str], weights: np.ndarray, title: str = ""
) -> Figure:
    """Draw `weights` [T,S], from 0 to 1. A piece with a leading space starts a word; rules divide words."""
    if weights.shape != (len(target), len(source)):
        raise ValueError(f"weights is {weights.shape}, but the labels need {(len(target), len(source))}")
    longer = max(len(source), len(target), 1)
    cell = min(_LARGEST_CELL, 110 / math.sqrt(longer), _LARGEST_GRID / longer)
    size = min(_LARGEST_TYPE, max(_SMALLEST_TYPE, 0.62 * cell))
    every = math.ceil(size / cell)  # where cells are smaller than the type, only some have a label
    columns = [_piece_label(piece) for piece in source[::every]]
    rows = [_piece_label(piece) for piece in target[::every]]
    heading = _label(title, longest=80)

    angle, rise, overhang = _slant(columns, cell, size)
    left = _MARGIN + size * max((label.width for label in rows), default=0) + _GAP
    right, bottom = left + cell * len(source), cell * len(target)
    top = -(_GAP + rise + (2 * _LARGEST_TYPE if title else 0))
    width = max(right + max(_SCALE_WIDTH, overhang), _MARGIN + _LARGEST_TYPE * heading.width) + _MARGIN
    figure, axes = _page(width, top - _MARGIN, bottom + _MARGIN)

    if title:
        _write(axes, heading, (_MARGIN, top + _LARGEST_TYPE / 2), _LARGEST_TYPE, color=_FAINT_INK)
    for i, label in enumerate(columns):
        _write_above(axes, label, left + cell * (i * every + 0.5), size, angle)
    for i, label in enumerate(rows):
        _write(axes, label, (left - _GAP, cell * (i * every + 0.5)), size, ha="right")
    if weights.size:
        xs, ys = left + cell * np.arange(len(source) + 1), cell * np.arange(len(target) + 1)
        axes.pcolormesh(xs, ys, weights, cmap=_SHADES, vmin=0, vmax=1)
        # Between tiny cells the rules would hide the weights, so only the frame is left.
        _rule(axes, xs[_word_edges(source, every == 1)], ys[_word_edges(target, every == 1)])
        _scale(axes, right + 2 * _GAP, height=min(bottom, 4 * _LARGEST_CELL))
    return figure


def save_attention_map(
    path: Path, source: Sequence[str], target: Sequence[str], weights: np.ndarray, title: str = ""
) -> None:
    """Write `attention_figure` as a PNG file, making its folder if need be."""
    canvas = FigureCanvasAgg(attention_figure(source, target, weights, title))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        canvas.print_png(file, pil_kwargs={"compress_level": 2})


def _page(width: float, top: float, bottom: float) -> tuple[Figure, Axes]:
    """A blank figure whose coordinates are points, with y running downwards."""
    figure = Figure(figsize=(width / 72, (bottom - top) / 72), dpi=_DPI, facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(bottom, top))
    axes.set_axis_off()
    return figure, axes


def _piece_label(piece: str) -> _Label:
    """An empty piece is a further byte of the character before it."""
    return _label(piece.strip(" ") or ("\N{OPEN BOX}" if piece else "…"), longest=_LONGEST_LABEL)


@lru_cache(maxsize=4096)
def _label(text: str, longest: int) -> _Label:
    shown, families = drawable(text if len(text) <= longest else text[: longest - 1] + "…")
    font = FontProperties(family=families, size=1)
    return _Label(shown, families, text_to_path.get_text_width_height_descent(shown, font, ismath=False)[0])


def _slant(columns: list[_Label], cell: float, size: float) -> tuple[float, float, float]:
    """The angle of the source labels, and how far they reach upwards and to the right.

    They lie flat if they fit their cells, and stand upright where slanted ones would touch.
    """
    stacked = [len(label.text) for label in columns if _is_wide(label.text)]
    widest = size * max((label.width for label in columns if not _is_wide(label.text)), default=0)
    angle = 0 if widest < 0.9 * cell else 45 if cell > 1.55 * size and not stacked else 90
    sine, cosine = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    return angle, max(widest * sine + size * cosine, size * max(stacked, default=0)), widest * cosine


def _write_above(axes: Axes, label: _Label, x: float, size: float, angle: float) -> None:
    if _is_wide(label.text):  # Chinese, Japanese and Korean read well downwards, and badly on a slant
        for i, character in enumerate(reversed(label.text)):
            _write(axes, _piece_label(character), (x, -_GAP - size * (i + 0.5)), size, ha="center")
    elif angle:
        _write(axes, label, (x, -_GAP), size, rotation=angle)
    else:
        _write(axes, label, (x, -_GAP - size / 2), size, ha="center")


def _write(axes: Axes, label: _Label, at: tuple[float, float], size: float, **style: Any) -> None:
    font = FontProperties(family=label.families, size=size)
    style = {"color": _INK, "va": "center", "rotation_mode": "anchor"} | style
    # Without parse_math and usetex, "$" and "\" in a user's text are ordinary characters.
    axes.text(*at, label.text, fontproperties=font, parse_math=False, usetex=False, **style)


def _word_edges(pieces: Sequence[str], inner: bool) -> list[int]:
    """The two ends, and with `inner` the start of each word. In Chinese each piece counts as one."""
    shown = [(i, piece) for i, piece in enumerate(pieces) if piece]
    starts = [
        i
        for (_, previous), (i, piece) in pairwise(shown)
        if inner and (piece.startswith(" ") or _stands_alone(previous) or _stands_alone(piece))
    ]
    return [0, *starts, len(pieces)]


def _stands_alone(piece: str) -> bool:
    return _is_wide(piece.strip(" ")) or (piece.startswith("<") and piece.endswith(">"))


def _is_wide(text: str) -> bool:
    return bool(text) and all(unicodedata.east_asian_width(character) in ("W", "F") for character in text)


def _rule(axes: Axes, xs: np.ndarray, ys: np.ndarray) -> None:
    lines = [[(x, ys[0]), (x, ys[-1])] for x in xs] + [[(xs[0], y), (xs[-1], y)] for y in ys]
    axes.add_collection(LineCollection(lines, colors=_RULE, linewidths=0.7), autolim=False)


def _scale(axes: Axes, left: float, height: float) -> None:
    """The key to the shades, which is the same in every map so that maps can be compared."""
    xs, ys = np.array([left, left + 8]), np.linspace(0, height, 65)
    axes.pcolormesh(xs, ys, np.linspace(1, 0, 64)[:, None], cmap=_SHADES, vmin=0, vmax=1)
    _rule(axes, xs, ys[[0, -1]])
    for text, y in (("1", 4), ("0", height - 4)):
        _write(axes, _piece_label(text), (xs[1] + 4, y), 9, color=_FAINT_INK)
