"""Warnings about some lines of an input, gathered so that each is given once, with the lines' numbers."""

import logging
from collections import Counter, defaultdict

log = logging.getLogger(__name__)

MOST_NAMED = 50


class Notices:
    """Gathered warnings. `add` takes an index in the part of the input that begins after `offset` lines."""

    def __init__(self) -> None:
        self.offset = 0
        self._counts: Counter[str] = Counter()
        self._numbers: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, message: str, index: int) -> None:
        """`message` has {lines} where the count and the numbers go."""
        self._counts[message] += 1
        if self._counts[message] <= MOST_NAMED:
            self._numbers[message].append(self.offset + index + 1)

    def report(self) -> None:
        """Log what was added since the last report."""
        for message, count in self._counts.items():
            numbers = ", ".join(map(str, self._numbers[message]))
            more = f" and {count - MOST_NAMED:,} more" if count > MOST_NAMED else ""
            lines = f"1 line (line {numbers})" if count == 1 else f"{count:,} lines (lines {numbers}{more})"
            log.warning("Warning: %s", message.format(lines=lines))
        self._counts.clear()
        self._numbers.clear()
