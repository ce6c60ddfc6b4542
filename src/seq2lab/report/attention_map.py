"""Attention over a text: a matrix, a small one for each head, or shaded words where it would be too large."""

import math
import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba
from matplotlib.figure import Figure

from seq2lab.report.map_drawing import (
    FAINT_INK,
    GAP,
    MARGIN,
    RULE,
    TITLE_TYPE,
    Label,
    blank_page,
    is_wide,
    merged,
    new_label,
    word_edges,
    write,
)

_LARGEST_CELL = 30.0  # in points, like every length here
_LARGEST_GRID = 880.0  # cells shrink so that the longer side fits in this
_LARGEST_TYPE, _SMALLEST_TYPE = 13.0, 8.0
_LONGEST_LABEL = 20  # characters
_SCALE_WIDTH = 36.0
SHADES = LinearSegmentedColormap.from_list("attention", ["#f8fafd", "#9cc7ee", "#3f83d4", "#14306e"])
_TILE, _LEFT = 72.0, 64.0  # a head's small map, and the room for its layer's name

MOST_WORDS = 800  # of either text
_WIDTH, _TYPE, _LINE, _SPACE = 640.0, 10.0, 15.0, 3.6  # in points
_COLOURS = ("#56b4e9", "#e69f00", "#2bbd94", "#cc79a7", "#d9cc1a", "#f07f4f")  # after Okabe and Ito
_STRONGEST = 0.75  # opacity, under which the text can still be read
_SENTENCE_ENDS = tuple(".!?。！？؟।")
_KEY = "Source: each word has the colour of the sentence that looked at it most, stronger for more weight."


def attention_figure(
    source: Sequence[str], target: Sequence[str], weights: np.ndarray, title: str = ""
) -> Figure:
    """`weights` [T,S] from 0 to 1, with the source across. Rules divide words, which a space starts."""
    if weights.shape != (len(target), len(source)):
        raise ValueError(f"weights is {weights.shape}, but the labels need {(len(target), len(source))}")
    longer = max(len(source), len(target), 1)
    cell = min(_LARGEST_CELL, 110 / math.sqrt(longer), _LARGEST_GRID / longer)
    size = min(_LARGEST_TYPE, max(_SMALLEST_TYPE, 0.62 * cell))
    every = math.ceil(size / cell)  # where cells are smaller than the type, only some have a label
    columns = [_piece_label(piece) for piece in source[::every]]
    rows = [_piece_label(piece) for piece in target[::every]]
    heading = new_label(title, longest=80)

    angle, rise, overhang = _slant(columns, cell, size)
    left = MARGIN + size * max((label.width for label in rows), default=0) + GAP
    right, bottom = left + cell * len(source), cell * len(target)
    top = -(GAP + rise + (2 * TITLE_TYPE if title else 0))
    width = max(right + max(_SCALE_WIDTH, overhang), MARGIN + TITLE_TYPE * heading.width) + MARGIN
    figure, axes = blank_page(width, top - MARGIN, bottom + MARGIN)

    if title:
        write(axes, heading, (MARGIN, top + TITLE_TYPE / 2), TITLE_TYPE, color=FAINT_INK)
    for i, label in enumerate(columns):
        _write_above(axes, label, left + cell * (i * every + 0.5), size, angle)
    for i, label in enumerate(rows):
        write(axes, label, (left - GAP, cell * (i * every + 0.5)), size, ha="right")
    if weights.size:
        xs, ys = left + cell * np.arange(len(source) + 1), cell * np.arange(len(target) + 1)
        axes.pcolormesh(xs, ys, weights, cmap=SHADES, vmin=0, vmax=1)
        # Between tiny cells the rules would hide the weights, so only the frame is left.
        across, down = (word_edges(side) if every == 1 else [0, len(side)] for side in (source, target))
        _rule(axes, xs[across], ys[down])
        _scale(axes, right + 2 * GAP, height=min(bottom, 4 * _LARGEST_CELL))
    return figure


def _piece_label(piece: str) -> Label:
    """An empty piece is a further byte of the character before it."""
    return new_label(piece.strip(" ") or ("\N{OPEN BOX}" if piece else "…"), longest=_LONGEST_LABEL)


def _slant(columns: list[Label], cell: float, size: float) -> tuple[float, float, float]:
    """The angle of the source labels, and how far they reach upwards and to the right.

    They lie flat if they fit their cells, and stand upright where slanted ones would touch.
    """
    stacked = [len(label.text) for label in columns if is_wide(label.text)]
    widest = size * max((label.width for label in columns if not is_wide(label.text)), default=0)
    angle = 0 if widest < 0.9 * cell else 45 if cell > 1.55 * size and not stacked else 90
    sine, cosine = math.sin(math.radians(angle)), math.cos(math.radians(angle))
    return angle, max(widest * sine + size * cosine, size * max(stacked, default=0)), widest * cosine


def _write_above(axes: Axes, label: Label, x: float, size: float, angle: float) -> None:
    if is_wide(label.text):  # Chinese, Japanese and Korean read well downwards, and badly on a slant
        for i, character in enumerate(reversed(label.text)):
            write(axes, _piece_label(character), (x, -GAP - size * (i + 0.5)), size, ha="center")
    elif angle:
        write(axes, label, (x, -GAP), size, rotation=angle)
    else:
        write(axes, label, (x, -GAP - size / 2), size, ha="center")


def _rule(axes: Axes, xs: np.ndarray, ys: np.ndarray) -> None:
    lines = [[(x, ys[0]), (x, ys[-1])] for x in xs] + [[(xs[0], y), (xs[-1], y)] for y in ys]
    axes.add_collection(LineCollection(lines, colors=RULE, linewidths=0.7), autolim=False)


def _scale(axes: Axes, left: float, height: float) -> None:
    """The key to the shades, which is the same in every map so that maps can be compared."""
    xs, ys = np.array([left, left + 8]), np.linspace(0, height, 65)
    axes.pcolormesh(xs, ys, np.linspace(1, 0, 64)[:, None], cmap=SHADES, vmin=0, vmax=1)
    _rule(axes, xs, ys[[0, -1]])
    for text, y in (("1", 4), ("0", height - 4)):
        write(axes, _piece_label(text), (xs[1] + 4, y), 9, color=FAINT_INK)


def heads_figure(by_head: np.ndarray) -> Figure:
    """A small map for each of `by_head` [layers,heads,rows,columns], shaded up to its own greatest weight."""
    (layers, heads), step = by_head.shape[:2], _TILE + GAP
    figure, axes = blank_page(_LEFT + heads * step + MARGIN, -2 * MARGIN, layers * step + GAP)
    for head in range(heads):
        write(axes, new_label(f"Head {head + 1}", 20), (_LEFT + head * step, -_TYPE), _TYPE)
    for layer, maps in enumerate(by_head):
        write(axes, new_label(f"Layer {layer + 1}", 20), (MARGIN, layer * step + _TILE / 2), _TYPE)
        for head, weights in enumerate(maps):
            x, y = _LEFT + head * step, layer * step
            axes.imshow(weights, SHADES, vmin=0, extent=(x, x + _TILE, y + _TILE, y), aspect="auto")
    return figure


def document_figure(
    source: Sequence[str], target: Sequence[str], weights: np.ndarray, title: str = ""
) -> Figure:
    """Both texts, without their end tokens, shaded by `weights` [T,S].

    Each sentence of the output has a colour. A word of the source has the colour of the sentence that looked
    at it most, as strong as the greatest weight that it got from one word.
    """
    written, rows = merged(target, weights)
    read, columns = merged(source, rows.T, np.sum)  # [source words, output words]
    sentences = np.cumsum([0, *(word.endswith(_SENTENCE_ENDS) for word in written)])
    colours = [_COLOURS[number % len(_COLOURS)] for number in sentences]
    read_shades = [
        to_rgba(colours[column.argmax()], _STRONGEST * min(1, column.max())) if written else (0, 0, 0, 0)
        for column in columns
    ]
    written_shades = [to_rgba(colour, 0.6 * _STRONGEST) for colour in colours]

    words: list[tuple[Label, float, float]] = []
    shades: list[tuple[float, ...]] = []
    headings, y = [], 2 * TITLE_TYPE if title else 0.0
    for heading, text, own_shades in (("Output", written, written_shades), (_KEY, read, read_shades)):
        if len(text) > MOST_WORDS:
            heading += f" The first {MOST_WORDS} of {len(text):,} words."
        headings.append((heading, y + _TYPE))
        words += (placed := _set_in_lines(text[:MOST_WORDS], y + _TYPE + _LINE))
        shades += own_shades[: len(placed)]
        y = (placed[-1][2] if placed else y + _TYPE) + _LINE

    figure, axes = blank_page(_WIDTH + 2 * MARGIN, -MARGIN, y)
    write(axes, new_label(title, 80), (MARGIN, TITLE_TYPE / 2), TITLE_TYPE, color=FAINT_INK)
    for heading, y in headings:
        write(axes, new_label(heading, 200), (MARGIN, y), 8.5, color=FAINT_INK, va="baseline")
    boxes = []
    for label, x, y in words:
        write(axes, label, (x, y), _TYPE, va="baseline")
        left, right, top, bottom = x - _SPACE / 2, x + _TYPE * label.width + _SPACE / 2, y - _TYPE, y + 3
        boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
    axes.add_collection(PolyCollection(boxes, facecolors=shades, linewidths=0), autolim=False)
    return figure


def _set_in_lines(words: Sequence[str], y: float) -> list[tuple[Label, float, float]]:
    """Each word with its left end and its baseline. The first letter decides the direction of the lines."""
    directions = (unicodedata.bidirectional(letter) for word in words for letter in word if letter.isalpha())
    from_the_right = next(directions, "L") in ("R", "AL")
    placed, x = [], 0.0
    for word in words:
        label = new_label(word, 40)
        if x + (width := _TYPE * label.width) > _WIDTH:
            x, y = 0, y + _LINE
        placed.append((label, MARGIN + (_WIDTH - x - width if from_the_right else x), y))
        x += width + (_SPACE / 3 if is_wide(word) else _SPACE)
    return placed
