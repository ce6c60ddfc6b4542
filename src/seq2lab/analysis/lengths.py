"""Buckets of sources by their length, with widths that suit the corpus."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from seq2lab.data.kinds import TASKS, SourceKind
from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.data.symbols import is_spaced
from seq2lab.metrics.base import Metric
from seq2lab.metrics.scorer import Scorer

MOST_BUCKETS = 8


class Bucket(NamedTuple):
    """The sources within a range of lengths."""

    shortest: int
    longest: int
    indices: list[int]

    @property
    def label(self) -> str:
        return str(self.shortest) if self.shortest == self.longest else f"{self.shortest}–{self.longest}"

    def describe(self) -> dict[str, int]:
        return {"shortest": self.shortest, "longest": self.longest, "sentences": len(self.indices)}


def measured_side(kind: SourceKind) -> str:
    """A picture has no length."""
    return "source" if TASKS[kind].reads_text else "reference"


def by_length(scorer: Scorer, metric: Metric, kind: SourceKind) -> tuple[str, str, list[Bucket]]:
    """The side whose length counts, its unit, and the examples in buckets.

    A picture has the length of its middle reference. A string's tags do not count.
    """
    examples, task = scorer.examples.values(), TASKS[kind]
    if not task.reads_text:
        texts = [sorted(each.references, key=length)[len(each.references) // 2] for each in examples]
    else:
        texts = [each.source.partition("\t")[0] if task.has_symbols else each.source for each in examples]
    unit = length_unit(texts)
    if task.has_symbols and unit == "words" and is_spaced(texts):
        unit = "symbols"
    buckets = length_buckets(texts)
    # BLEU gives even perfect outputs of three words 0, so the shortest bucket may have to join the next.
    while len(buckets) > 1 and metric.objection([scorer.references[index] for index in buckets[0].indices]):
        first, second, *rest = buckets
        buckets = [Bucket(first.shortest, second.longest, sorted(first.indices + second.indices)), *rest]
    return measured_side(kind), unit, buckets


def length_buckets(sources: Sequence[str]) -> list[Bucket]:
    """Buckets of one round width, from short to long. One with too few sentences joins its neighbour.

    Equal shares of the sentences would hide the few long ones, which are those of interest, among the rest.
    """
    if not sources:
        return []
    measure = len if _are_single_words(sources) else length
    lengths = np.array([measure(clean(source)) for source in sources])
    fewest = max(1, min(20, len(sources) // 4), min(100, round(0.03 * len(sources))))
    # The last bucket is open, so that one very long sentence does not widen them all.
    capped = lengths.clip(1, max(1, np.sort(lengths)[-fewest]))
    widths = (digit * 10**power for power in count() for digit in (1, 2, 3, 5))
    cells = next(each for width in widths if np.ptp(each := (capped - 1) // width) < MOST_BUCKETS)

    starts: list[float] = [math.inf]
    for cell in np.unique(cells)[::-1]:
        inside, below = (cells >= cell) & (cells < starts[0]), cells < cell
        if inside.sum() >= fewest and below.sum() >= fewest:
            starts.insert(0, cell)
    numbers = np.searchsorted(starts, cells, side="right")
    return [
        Bucket(int(lengths[indices].min()), int(lengths[indices].max()), indices.tolist())
        for indices in (np.flatnonzero(numbers == number) for number in np.unique(numbers))
    ]


def length_unit(sources: Sequence[str]) -> str:
    """What the buckets mostly count. In a script that is written without spaces, that is characters."""
    words = sum(len(source.split()) for source in sources)
    return "characters" if _are_single_words(sources) or sum(map(length, sources)) > 1.25 * words else "words"


def _are_single_words(sources: Sequence[str]) -> bool:
    """Whether nearly all are a word, or a word and its tags. Words would then put them all in one bucket."""
    return sum(1 <= length(source) <= 2 for source in sources) >= 0.9 * len(sources)
