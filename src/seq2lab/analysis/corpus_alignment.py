"""Finds lines that look misaligned from their lengths alone, since long sentences have long translations.

The measure is that of Gale and Church (1993): the difference in characters, scaled by its expected spread.
"""

from typing import NamedTuple

import numpy as np

_WINDOW = 40  # pairs judged together for a shift
_MAX_SHIFT = 5
_ODD = 6.0  # typical deviations; real translations have far heavier tails than a normal distribution


class Shift(NamedTuple):
    """From pair `first` to pair `last`, counted from 0, sources fit the targets `by` pairs further on."""

    first: int
    last: int
    by: int


def odd_lengths(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which pairs differ in length far more than is usual here. Lengths [pairs] to a mask [pairs]."""
    mismatch = _mismatch(source * _ratio(source, target), target)
    # The floor is for a corpus whose lengths nearly always agree exactly, such as one of copies.
    spread = max(1.48 * float(np.median(mismatch)), 0.5)
    return mismatch > _ODD * spread


def shifts(source: np.ndarray, target: np.ndarray) -> list[Shift]:
    """The stretches where one side has slipped against the other, as after a lost line. Lengths [pairs]."""
    windows = len(source) // _WINDOW
    expected = source * _ratio(source, target)
    offsets = range(-_MAX_SHIFT, _MAX_SHIFT + 1)

    def cost(by: int) -> np.ndarray:
        mismatch = _mismatch(expected, np.roll(target, -by))
        return mismatch[: windows * _WINDOW].reshape(windows, _WINDOW).mean(axis=1)

    costs = np.stack([cost(by) for by in offsets])  # [offsets, windows]
    found: list[Shift] = []
    for window in np.flatnonzero(costs.min(axis=0) < 0.55 * costs[_MAX_SHIFT]).tolist():
        first, by = window * _WINDOW, offsets[costs[:, window].argmin()]
        # A window or two of like lengths shows nothing, and should not cut a stretch in two.
        if found and found[-1].by == by and first - found[-1].last <= 3 * _WINDOW:
            first = found.pop().first
        found.append(Shift(first, (window + 1) * _WINDOW - 1, by))
    return found


def _ratio(source: np.ndarray, target: np.ndarray) -> float:
    return float(np.median((target + 1) / (source + 1)))


def _mismatch(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return np.abs(actual - expected) / np.sqrt((actual + expected) / 2 + 1)
