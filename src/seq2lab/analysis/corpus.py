"""What is in a corpus, from one pass over it. Of each pair only a few numbers are kept, never its text."""

import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seq2lab.analysis.corpus_alignment import odd_lengths, shifts
from seq2lab.data.filters import drop_reason
from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.data.pairs import Pair
from seq2lab.data.splits import LEAK, drops_leaks, rank

LISTED = 20  # line numbers given for each finding
_BIN_ENDS = (5, 10, 15, 20, 30, 40, 60, 80, 100)
_DIGIT = re.compile(r"\d")


@dataclass
class Finding:
    """How many pairs something is true of, and the lines of the first of them."""

    count: int = 0
    lines: list[int] = field(default_factory=list)

    def add(self, line: int) -> None:
        self.count += 1
        if len(self.lines) < LISTED:
            self.lines.append(line)


class Survey:
    """One corpus or split, read once. Blank-sided pairs count as dropped and take no part in the rest."""

    def __init__(self, pairs: Iterable[Pair], *, max_length: int, max_ratio: float) -> None:
        self.pairs = 0
        self.dropped: dict[str, Finding] = defaultdict(Finding)
        self.copies, self.numbers_differ = Finding(), Finding()
        self.lengths: tuple[Counter[int], Counter[int]] = Counter(), Counter()
        kept, sources = array("q"), array("Q")
        for pair in pairs:
            self.pairs += 1
            source, target = clean(pair.source), clean(pair.target)
            if reason := drop_reason(source, target, max_length, max_ratio):
                self.dropped[reason].add(pair.line)
            if source:  # a test sentence is kept out of training even if it has no translation
                sources.extend((pair.line, rank(source, seed=0), not reason))
            if reason != "blank":
                self._look_at(source, target, pair.line)
                # Among ten million pairs, two 64-bit hashes collide by chance once in 400,000 corpora.
                kept.extend((pair.line, hash(source), hash((source, target)), len(source), len(target)))
        columns = np.frombuffer(kept, dtype=np.int64).reshape(-1, 5).T
        self.lines, self.source_hashes, self.pair_hashes, self.source_chars, self.target_chars = columns
        self._source_lines, self._ranks, usable = np.frombuffer(sources, dtype=np.uint64).reshape(-1, 3).T
        self._usable = usable.astype(bool)

    def drop_leaks(self, held_out: Sequence["Survey"]) -> None:
        """Count as dropped the pairs that training would drop for having a source in `held_out`."""
        leaks = np.zeros_like(self._usable)
        for other in held_out:
            leaks |= self._usable & np.isin(self._ranks, other._ranks)
        if drops_leaks(leaks, self._usable):
            self.dropped[LEAK] = _finding(self._source_lines, leaks)

    def summary(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "pairs": self.pairs,
            "kept": self.pairs - sum(finding.count for finding in self.dropped.values()),
            "dropped": {reason: vars(finding) for reason, finding in self.dropped.items()},
            "lengths": {"source": _describe(self.lengths[0]), "target": _describe(self.lengths[1])},
            "duplicates": self._finding(_repeats(self.pair_hashes)),
            "repeated_sources": self._finding(_repeats(self.source_hashes)),
            "copies": vars(self.copies),
            "misaligned": self._misaligned(),
        }

    def overlap(self, other: "Survey") -> dict[str, Any]:
        """The pairs here whose source sentence is in `other` too, case, punctuation and spacing aside."""
        return vars(_finding(self._source_lines, np.isin(self._ranks, other._ranks)))

    def _look_at(self, source: str, target: str, line: int) -> None:
        self.lengths[0][length(source)] += 1
        self.lengths[1][length(target)] += 1
        if source.casefold() == target.casefold():
            self.copies.add(line)
        # Digit by digit, as 1,500 is 1 500 elsewhere. A number that one side spells out is no sign.
        if (digits := _digits(source)) and (others := _digits(target)) and not digits & others:
            self.numbers_differ.add(line)

    def _misaligned(self) -> dict[str, Any]:
        chars = self.source_chars, self.target_chars
        some = len(self.lines) > 0
        return {
            "odd_lengths": self._finding(odd_lengths(*chars)) if some else vars(Finding()),
            "numbers_differ": vars(self.numbers_differ),
            "shifts": [
                {"from": int(self.lines[shift.first]), "to": int(self.lines[shift.last]), "by": shift.by}
                for shift in (shifts(*chars) if some else [])
            ],
        }

    def _finding(self, mask: np.ndarray) -> dict[str, Any]:
        return vars(_finding(self.lines, mask))


def _finding(lines: np.ndarray, mask: np.ndarray) -> Finding:
    return Finding(int(mask.sum()), lines[mask][:LISTED].tolist())


def _digits(text: str) -> set[int]:
    return {unicodedata.digit(digit) for digit in _DIGIT.findall(text)}


def _repeats(hashes: np.ndarray) -> np.ndarray:
    """Which entries came up earlier already. [pairs] to a mask [pairs]."""
    mask = np.ones(len(hashes), dtype=bool)
    mask[np.unique(hashes, return_index=True)[1]] = False
    return mask


def _describe(lengths: Counter[int]) -> dict[str, Any]:
    sizes = sorted(lengths) or [0]
    running = np.cumsum([lengths[size] for size in sizes])
    median, p95 = (sizes[np.searchsorted(running, share * running[-1])] for share in (0.5, 0.95))
    starts = (1, *(end + 1 for end in _BIN_ENDS))
    histogram = [
        {
            "from": start,
            "to": end,
            "count": sum(n for size, n in lengths.items() if start <= size <= (end or size)),
        }
        for start, end in zip(starts, (*_BIN_ENDS, None), strict=True)
    ]
    total = sum(size * n for size, n in lengths.items())
    return {"total": total, "median": median, "p95": p95, "longest": sizes[-1], "histogram": histogram}
