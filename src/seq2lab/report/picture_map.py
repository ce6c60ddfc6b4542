"""Attention over a picture: a copy of it for each word, veiled where that word did not look.

A grey veil alone would be lost on a grey photo, so the cells with most weight also get a light line with a
dark edge. `assets/picture.js` draws the same in a page.
"""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from seq2lab.report.map_drawing import DPI, FAINT_INK, GAP, MARGIN, blank_page, merged, new_label, write

MOST_WORDS = 47
_TILE_AREA, _LONGEST_SIDE, _NARROWEST = 128.0**2, 260.0, 100.0  # in points, like every length here
_WIDTH = 700.0  # for the tiles of a row
_TYPE, _SMALL_TYPE = 12.0, 8.5
_VEIL, _VEIL_OPACITY = (72, 80, 98), 0.78
_OUTLINED = 0.5  # of the word's greatest weight
_KEY = "Outlined: cells with at least half the word's greatest weight, which is beside the word."


def picture_figure(
    picture: Image.Image, target: Sequence[str], weights: np.ndarray, title: str = ""
) -> Figure:
    """Draw `weights` [T,S]. The S cells divide the whole `picture` into a square grid, row by row."""
    words, rows = merged(target, weights)
    grids = rows[:MOST_WORDS].reshape(-1, side := math.isqrt(weights.shape[1]), side)
    scale = min(math.sqrt(_TILE_AREA / math.prod(picture.size)), _LONGEST_SIDE / max(picture.size))
    width, height = scale * picture.width, scale * picture.height
    size = max(1, round(width * DPI / 72)), max(1, round(height * DPI / 72))
    pixels = np.asarray(picture.resize(size, Image.Resampling.LANCZOS))

    across, down = max(width, _NARROWEST) + GAP, height + 2 * _TYPE
    lines = math.ceil((1 + len(grids)) / int(_WIDTH / across))
    columns = math.ceil((1 + len(grids)) / lines)
    shown = f"The first {MOST_WORDS} of {len(words)} words. " * (len(words) > MOST_WORDS)
    heading, key = new_label(title, 80), new_label(shown + _KEY if words else "The caption is empty.", 200)
    inside = max(columns * across - GAP, _TYPE * heading.width, _SMALL_TYPE * key.width)
    top, bottom = -2 * _TYPE if title else 0, lines * down + 2 * _SMALL_TYPE
    figure, axes = blank_page(inside + 2 * MARGIN, top - MARGIN, bottom + GAP)
    write(axes, heading, (MARGIN, top + _TYPE / 2), _TYPE, color=FAINT_INK)
    write(axes, key, (MARGIN, bottom - _SMALL_TYPE), _SMALL_TYPE, color=FAINT_INK)

    for place in range(1 + len(grids)):  # the picture itself comes first
        x, y = MARGIN + across * (place % columns), down * (place // columns) + 1.5 * _TYPE
        tile = _veiled(pixels, grids[place - 1]) if place else pixels
        axes.imshow(tile, extent=(x, x + width, y + height, y), aspect="auto", interpolation="nearest")
        if place:
            grid, word = grids[place - 1], new_label(words[place - 1], 20)
            type_size = min(_TYPE, (across - 2 * GAP - 3 * _SMALL_TYPE) / max(word.width, 1))
            write(axes, word, (x, y - 4), type_size, va="baseline")
            peak, beside = new_label(f"{grid.max():.0%}", 4), (x + type_size * word.width + GAP, y - 4)
            write(axes, peak, beside, _SMALL_TYPE, color=FAINT_INK, va="baseline")
            _outline(axes, grid >= _OUTLINED * grid.max(), (x, y), (width / side, height / side))
    return figure


def _veiled(pixels: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """`pixels` [H,W,3], clear at the greatest weight of `grid` [G,G], and veiled where it has none."""
    relative = Image.fromarray((grid / max(grid.max(), 1e-9)).astype(np.float32))
    clear = np.asarray(relative.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
    opacity = _VEIL_OPACITY * (1 - clear) ** 2
    return ((1 - opacity) * pixels + opacity * np.array(_VEIL)).astype(np.uint8)


def _outline(axes: Axes, inside: np.ndarray, corner: tuple[float, float], cell: tuple[float, float]) -> None:
    """Draw the borders between the cells that are `inside` [G,G] and the others."""
    upright = np.argwhere(np.diff(np.pad(inside, ((0, 0), (1, 1))), axis=1))
    level = np.argwhere(np.diff(np.pad(inside, ((1, 1), (0, 0))), axis=0))
    borders = [[(x, y), (x, y + 1)] for y, x in upright] + [[(x, y), (x + 1, y)] for y, x in level]
    lines = list(np.array(borders).reshape(-1, 2, 2) * cell + corner)
    for colour, thickness in (("#111111", 2.8), ("#ffe14d", 1.3)):
        drawn = LineCollection(lines, colors=colour, linewidths=thickness, capstyle="projecting")
        axes.add_collection(drawn, autolim=False)
