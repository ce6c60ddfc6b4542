"""What the attention maps share: a blank page, labels in any script, and tokens merged into words.

Maps are drawn at every validation, so each works out its own layout and labels are plain texts:
matplotlib's ticks and layout engines would take most of the time. Lengths are in points.
"""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from seq2lab.data.symbols import TAG
from seq2lab.report.fonts import drawable

DPI = 108
MARGIN, GAP, TITLE_TYPE = 14.0, 6.0, 13.0
INK, FAINT_INK, RULE = "#1f2937", "#6b7280", "#d9e0ea"


class Label(NamedTuple):
    """A text that can be drawn."""

    text: str
    families: list[str]
    width: float  # for type of size 1


def blank_page(width: float, top: float, bottom: float) -> tuple[Figure, Axes]:
    """A figure whose coordinates are points, with y running downwards."""
    figure = Figure(figsize=(width / 72, (bottom - top) / 72), dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(bottom, top))
    axes.set_axis_off()
    return figure, axes


@lru_cache(maxsize=4096)
def new_label(text: str, longest: int) -> Label:
    shown, families = drawable(text if len(text) <= longest else text[: longest - 1] + "…")
    font = FontProperties(family=families, size=1)
    return Label(shown, families, text_to_path.get_text_width_height_descent(shown, font, ismath=False)[0])


def write(axes: Axes, label: Label, at: tuple[float, float], size: float, **style: Any) -> None:
    font = FontProperties(family=label.families, size=size)
    style = {"color": INK, "va": "center", "rotation_mode": "anchor"} | style
    # Without parse_math and usetex, "$" and "\" in a user's text are ordinary characters.
    axes.text(*at, label.text, fontproperties=font, parse_math=False, usetex=False, **style)


def word_edges(pieces: Sequence[str]) -> list[int]:
    """The start of each word, and the end of the last. In Chinese each piece counts as one."""
    shown = [(i, piece) for i, piece in enumerate(pieces) if piece]
    starts = [
        i
        for (_, previous), (i, piece) in pairwise(shown)
        if piece.startswith(" ") or (previous != " " and (_stands_alone(previous) or _stands_alone(piece)))
    ]
    return [0, *starts, len(pieces)]


def merged(pieces: Sequence[str], rows: np.ndarray, combine: Any = np.mean) -> tuple[list[str], np.ndarray]:
    """The words of `pieces`, less the end token, and for each the `rows` of its pieces combined."""
    spans = [span for span in pairwise(word_edges(pieces[:-1])) if "".join(pieces[slice(*span)]).strip()]
    words = ["".join(pieces[start:stop]).strip() for start, stop in spans]
    combined = [combine(rows[start:stop], 0) for start, stop in spans]
    return words, np.array(combined).reshape(len(words), rows.shape[1])


def is_wide(text: str) -> bool:
    return bool(text) and all(unicodedata.east_asian_width(character) in ("W", "F") for character in text)


def _stands_alone(piece: str) -> bool:
    is_special = piece.startswith("<") and piece.endswith(">")
    return is_special or is_wide(piece.strip(" ")) or bool(TAG.fullmatch(piece.strip(" ")))
