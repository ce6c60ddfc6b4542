"""What is in a corpus, from one pass over it. Of each pair only a few numbers are kept, never its text.

Lines look misaligned by their lengths alone, since long sentences have long translations. The measure is that
of Gale and Church (1993): the difference in characters, scaled by its expected spread.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from seq2lab.data.corpora import Corpus
from seq2lab.data.filters import BLANK, MARKUP, Filters
from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.data.overlap import Fingerprints, Mask, Rule, is_on_purpose, leaks_by_reason, overlaps
from seq2lab.data.pairs import Pair

LISTED = 20  # line numbers given for each finding
_BIN_ENDS = (5, 10, 15, 20, 30, 40, 60, 80, 100)
_DIGIT = re.compile(r"\d")
_WINDOW = 40  # pairs judged together for a shift
_MAX_SHIFT = 5
_ODD = 6.0  # typical deviations; real translations have far heavier tails than a normal distribution
# What is kept of a pair. A field of shape 2 has the source's value and the target's.
_FACTS = [("line", "i8"), ("characters", "i4", 2), ("words", "i4", 2), ("copy", "?"), ("numbers_differ", "?")]


class Survey:
    """One corpus or split, read once. Blank sides and markup are dropped and take no part in the rest."""

    def __init__(self, pairs: Iterable[Pair], corpus: Corpus) -> None:
        self._task, self._filters, self._fingerprints = corpus.task, Filters(corpus), Fingerprints()
        self._facts = np.fromiter(map(self._look_at, pairs), np.dtype(_FACTS))
        self.pairs = len(self._facts)

    def rule(self) -> Rule:
        """What counts as overlap if this is the training data."""
        return Rule.suited_to(self._fingerprints, self._filters.having(None), self._task)

    def summary(self, held_out: Sequence["Survey"] = ()) -> dict[str, Any]:
        """Plain data, ready for JSON. Pairs that overlap with `held_out` are dropped, as in training."""
        dropped, usable, rule = self._filters.dropped(), self._filters.having(None), self.rule()
        leaks = np.zeros((self.pairs, 2), dtype=bool)
        for other in held_out:
            leaks |= self._shared(other, rule)
        if not is_on_purpose(leaks, usable):
            dropped |= leaks_by_reason(leaks, usable)
        is_text = ~self._filters.having(BLANK, MARKUP)
        facts, hashes = self._facts[is_text], self._fingerprints.hashes(exact=True)[is_text]
        lines, task = facts["line"], self._task
        sides = ("source", "target") if task.reads_text else ("target",)
        return {
            "pairs": self.pairs,
            "kept": self.pairs - sum(int(mask.sum()) for mask in dropped.values()),
            "dropped": {reason: _finding(self._facts["line"][mask]) for reason, mask in dropped.items()},
            "refusal": self._filters.objection(),
            "lengths": {side: _describe(facts["words"][:, int(side == "target")]) for side in sides},
            "duplicates": _finding(lines[_repeats(hashes[:, 0] * 3 + hashes[:, 1])]),
            "repeated_sources": _finding(lines[_repeats(hashes[:, 0])]),
            "copies": _finding(lines[facts["copy"]]),
            "misaligned": _misaligned(facts) if task.translates else None,
        }

    def overlap(self, other: "Survey", rule: Rule) -> dict[str, Any]:
        """The pairs here whose source is in `other` too, and under "targets" those whose target is."""
        sources, targets = (_finding(self._facts["line"][side]) for side in self._shared(other, rule).T)
        return sources | {"targets": targets}

    def _shared(self, other: "Survey", rule: Rule) -> Mask:
        return overlaps(rule.keys(self._fingerprints), rule.keys(other._fingerprints))

    def _look_at(self, pair: Pair) -> tuple[object, ...]:
        source, target = clean(pair.source), clean(pair.target)
        self._filters.reason(source, target)
        self._fingerprints.add(source, target)
        copy = source.casefold() == target.casefold()
        # Digit by digit, as 1,500 is 1 500 elsewhere. A number that one side spells out is no sign.
        differ = bool((digits := _digits(source)) and (others := _digits(target)) and not digits & others)
        return pair.line, (len(source), len(target)), (length(source), length(target)), copy, differ


def _misaligned(facts: np.ndarray) -> dict[str, Any]:
    """Only a translation is known to have its source's length and numbers."""
    lines, characters = facts["line"], facts["characters"].T
    return {
        "odd_lengths": _finding(lines[odd_lengths(*characters)] if len(lines) else lines),
        "numbers_differ": _finding(lines[facts["numbers_differ"]]),
        "shifts": [
            {"from": int(lines[shift.first]), "to": int(lines[shift.last]), "by": shift.by}
            for shift in (shifts(*characters) if len(lines) else [])
        ],
    }


def _finding(lines: np.ndarray) -> dict[str, Any]:
    """How many pairs something is true of, and the lines of the first of them."""
    return {"count": len(lines), "lines": lines[:LISTED].tolist()}


def _digits(text: str) -> set[int]:
    return {unicodedata.digit(digit) for digit in _DIGIT.findall(text)}


def _repeats(hashes: np.ndarray) -> np.ndarray:
    """Which entries came up earlier already. [pairs] to a mask [pairs]."""
    mask = np.ones(len(hashes), dtype=bool)
    mask[np.unique(hashes, return_index=True)[1]] = False
    return mask


def _describe(lengths: np.ndarray) -> dict[str, Any]:
    quantiles = np.quantile(lengths if len(lengths) else [0], (0.5, 0.95, 1), method="inverted_cdf")
    median, p95, longest = map(int, quantiles)
    starts = (1, *(end + 1 for end in _BIN_ENDS))
    counts = np.histogram(lengths, (*starts, np.inf))[0].tolist()
    spans = zip(starts, (*_BIN_ENDS, None), counts, strict=True)
    histogram = [{"from": start, "to": end, "count": count} for start, end, count in spans]
    total = int(lengths.sum())
    return {"total": total, "median": median, "p95": p95, "longest": longest, "histogram": histogram}


class Shift(NamedTuple):
    """From pair `first` to pair `last`, counted from 0, sources fit the targets `by` pairs further on."""

    first: int
    last: int
    by: int


def odd_lengths(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which pairs differ in length far more than is usual here. Lengths [pairs] to a mask [pairs]."""
    mismatch = _mismatch(_expected(source, target), target)
    # The floor is for a corpus whose lengths nearly always agree exactly, such as one of copies.
    spread = max(1.48 * float(np.median(mismatch)), 0.5)
    return mismatch > _ODD * spread


def shifts(source: np.ndarray, target: np.ndarray) -> list[Shift]:
    """The stretches where one side has slipped against the other, as after a lost line. Lengths [pairs]."""
    windows = len(source) // _WINDOW
    expected = _expected(source, target)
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


def _expected(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    return source * float(np.median((target + 1) / (source + 1)))


def _mismatch(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return np.abs(actual - expected) / np.sqrt((actual + expected) / 2 + 1)
