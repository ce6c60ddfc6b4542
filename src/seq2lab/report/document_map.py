"""Attention over a document, whose matrix would be too large to read: both texts, shaded.

Each sentence of the output has a colour. A word of the source has the colour of the sentence that looked at
it most, as strong as the greatest weight that it got from one word.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from seq2lab.report.map_drawing import (
    FAINT_INK,
    MARGIN,
    TITLE_TYPE,
    Label,
    blank_page,
    is_wide,
    merged,
    new_label,
    write,
)

MOST_WORDS = 800  # of either text
_WIDTH, _TYPE, _LINE, _SPACE = 640.0, 10.0, 15.0, 3.6  # in points
_COLOURS = ("#56b4e9", "#e69f00", "#2bbd94", "#cc79a7", "#d9cc1a", "#f07f4f")  # after Okabe and Ito
_STRONGEST = 0.75  # opacity, under which the text can still be read
_SENTENCE_ENDS = tuple(".!?。！？؟।")
_KEY = "Source: each word has the colour of the sentence that looked at it most, stronger for more weight."


def document_figure(
    source: Sequence[str], target: Sequence[str], weights: np.ndarray, title: str = ""
) -> Figure:
    """Draw `weights` [T,S]. Both `source` and `target` end with the end token, which is not shown."""
    written, rows = merged(target, weights)
    read, columns = merged(source, rows.T, np.sum)  # [source words, output words]
    sentences = np.cumsum([0, *(word.endswith(_SENTENCE_ENDS) for word in written)])
    colours = [_COLOURS[number % len(_COLOURS)] for number in sentences]
    read_shades = [
        to_rgba(colours[column.argmax()], _STRONGEST * min(1, column.max())) if written else (0, 0, 0, 0)
        for column in columns
    ]
    texts = [
        ("Output", written, [to_rgba(colour, 0.6 * _STRONGEST) for colour in colours]),
        (_KEY, read, read_shades),
    ]

    words: list[tuple[Label, float, float]] = []
    headings, shades, y = [], [], 2 * TITLE_TYPE if title else 0.0
    for heading, text, own_shades in texts:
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
