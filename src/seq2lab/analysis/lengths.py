"""BLEU by the length of the source, in buckets that suit the corpus."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple, TypedDict

import numpy as np

from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.metrics.bleu_counts import BleuCounter, bleu
from seq2lab.metrics.corpus_scores import Metrics

MOST_BUCKETS = 8


class Bucket(NamedTuple):
    shortest: int
    longest: int
    places: list[int]  # of its sentences

    @property
    def label(self) -> str:
        return str(self.shortest) if self.shortest == self.longest else f"{self.shortest}–{self.longest}"


class BucketScore(TypedDict):
    label: str
    shortest: int
    longest: int
    sentences: int
    bleu: float


def length_buckets(sources: Sequence[str]) -> list[Bucket]:
    """Buckets of one round width, from short to long. One with too few sentences joins its neighbour.

    Equal shares of the sentences would hide the few long ones, which are those of interest, among the rest.
    """
    if not sources:
        return []
    lengths = np.array([length(clean(source)) for source in sources])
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
        Bucket(int(lengths[places].min()), int(lengths[places].max()), places.tolist())
        for places in (np.flatnonzero(numbers == number) for number in np.unique(numbers))
    ]


def length_unit(sources: Sequence[str]) -> str:
    """What the buckets mostly count. In a script that is written without spaces, that is characters."""
    words = sum(len(source.split()) for source in sources)
    return "characters" if sum(map(length, sources)) > 1.25 * words else "words"


def bleu_by_length(
    sources: Sequence[str], hypotheses: Sequence[str], references: Sequence[str], metrics: Metrics
) -> list[BucketScore]:
    """The corpus BLEU of each bucket of `length_buckets`."""
    counts = BleuCounter(metrics, references).counts(hypotheses)
    return [
        BucketScore(
            label=bucket.label,
            shortest=bucket.shortest,
            longest=bucket.longest,
            sentences=len(bucket.places),
            bleu=bleu(counts[bucket.places]),
        )
        for bucket in length_buckets(sources)
    ]
