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
from seq2lab.data.filters import BLANK, MARKUP, Filters
from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.data.overlap import Fingerprints, Rule, is_on_purpose, leaks_by_reason, overlaps
from seq2lab.data.pairs import Pair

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
    """One corpus or split, read once. Blank sides and markup are dropped and take no part in the rest."""

    def __init__(self, pairs: Iterable[Pair], filters: Filters) -> None:
        self.pairs = 0
        self.dropped: dict[str, Finding] = defaultdict(Finding)
        self.copies, self.numbers_differ = Finding(), Finding()
        self.lengths: tuple[Counter[int], Counter[int]] = Counter(), Counter()
        self._fingerprints = Fingerprints()
        kept, lines, usable = array("q"), array("q"), array("B")
        for pair in pairs:
            self.pairs += 1
            source, target = clean(pair.source), clean(pair.target)
            if reason := filters.reason(source, target):
                self.dropped[reason].add(pair.line)
            self._fingerprints.add(source, target)
            lines.append(pair.line)
            usable.append(not reason)
            if reason not in (BLANK, MARKUP):
                self._look_at(source, target, pair.line)
                # Among ten million pairs, two 64-bit hashes collide by chance once in 400,000 corpora.
                kept.extend((pair.line, hash(source), hash((source, target)), len(source), len(target)))
        columns = np.frombuffer(kept, dtype=np.int64).reshape(-1, 5).T
        self.lines, self.source_hashes, self.pair_hashes, self.source_chars, self.target_chars = columns
        self._all_lines, self._usable = np.asarray(lines), np.array(usable, dtype=bool)
        self.objection = filters.objection()

    def rule(self) -> Rule:
        """What counts as overlap if this is the training data."""
        return Rule.suited_to(self._fingerprints, self._usable)

    def drop_leaks(self, held_out: Sequence["Survey"], rule: Rule) -> None:
        """Count as dropped the pairs that training would drop for their overlap with `held_out`."""
        leaks = np.zeros((self.pairs, 2), dtype=bool)
        for other in held_out:
            leaks |= self._shared(other, rule) & self._usable[:, None]
        if not is_on_purpose(leaks, self._usable):
            for reason, mask in leaks_by_reason(leaks).items():
                self.dropped[reason] = _finding(self._all_lines, mask)

    def summary(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "pairs": self.pairs,
            "kept": self.pairs - sum(finding.count for finding in self.dropped.values()),
            "dropped": {reason: vars(finding) for reason, finding in self.dropped.items()},
            "refusal": self.objection,
            "lengths": {"source": _describe(self.lengths[0]), "target": _describe(self.lengths[1])},
            "duplicates": self._finding(_repeats(self.pair_hashes)),
            "repeated_sources": self._finding(_repeats(self.source_hashes)),
            "copies": vars(self.copies),
            "misaligned": self._misaligned(),
        }

    def overlap(self, other: "Survey", rule: Rule) -> dict[str, Any]:
        """The pairs here whose source is in `other` too, and under "targets" those whose target is."""
        sources, targets = (vars(_finding(self._all_lines, side)) for side in self._shared(other, rule).T)
        return sources | {"targets": targets}

    def _shared(self, other: "Survey", rule: Rule) -> np.ndarray:
        return overlaps(rule.keys(self._fingerprints), rule.keys(other._fingerprints))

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
