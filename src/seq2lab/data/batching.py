"""Which pairs share a batch, and in what order. The seed decides, so any step can be found again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2lab.data.tokenizer import EOS, PAD

Indices = NDArray[np.integer]
POOL_BATCHES = 500  # so many batches' worth of pairs are sorted by length together
GOLDEN_RATIO = (1 + 5**0.5) / 2


def pad(rows: Sequence[Sequence[int] | NDArray[np.int32]]) -> NDArray[np.int64]:
    """Rows of token ids, each followed by the end token, as one array padded on the right."""
    padded = np.full((len(rows), 1 + max(map(len, rows))), PAD, dtype=np.int64)
    for line, row in zip(padded, rows, strict=True):
        line[: len(row)] = row
        line[len(row)] = EOS
    return padded


class StepSize(NamedTuple):
    """A step has `shares` batches, one for each device and accumulation, of so many `pairs` or `tokens`."""

    pairs: int | None
    tokens: int | None = None  # the most in the targets, with end tokens and padding; but at least one pair
    shares: int = 1

    def starts(self, target_lengths: Indices) -> Sequence[int]:
        """Where each step of an epoch begins, once the pairs are sorted by length. No seed changes that."""
        if self.pairs:
            return range(0, len(target_lengths), self.pairs * self.shares)
        assert self.tokens
        ascending, starts = np.sort(target_lengths), [len(target_lengths)]
        while end := starts[-1]:
            rows = max(1, self.tokens // (int(ascending[end - 1]) + 1))
            starts.append(max(0, end - rows * self.shares))
        return starts[:0:-1]


class Epochs:
    """Which pairs an epoch holds: all of them once or, of a mixture's corpora of these `sizes`, the `draws`.

    A corpus is sorted by length and read at even steps, from a start that moves on with each epoch. So all
    its pairs come up equally often, give or take one, and every epoch has nearly the same lengths.
    """

    def __init__(self, lengths: Indices, sizes: Sequence[int] = (), draws: Sequence[int] = ()) -> None:
        self._size, self._draws, self.lengths = len(lengths), draws, lengths
        self._corpora: list[Indices] = []
        if sizes != draws:
            ends = np.cumsum(sizes)
            spans = zip(ends - sizes, ends, strict=True)
            self._corpora = [start + lengths[start:end].argsort(kind="stable") for start, end in spans]
            self.lengths = lengths[self._from([-1] * len(sizes))]  # no epoch's are longer

    def pairs(self, epoch: int, seed: int) -> Indices:
        if not self._corpora:
            return np.arange(self._size)
        first = int(np.random.default_rng(seed).integers(2**32))
        return self._from([first + epoch * draws for draws in self._draws])

    def _from(self, offsets: Sequence[int]) -> Indices:
        corpora = zip(self._corpora, self._draws, offsets, strict=True)
        return np.concatenate([own[(np.arange(n) * len(own) + at % len(own)) // n] for own, n, at in corpora])


class BatchPlan:
    """An endless sequence of batches, which hold the pairs of one of the `epochs` after the other.

    A batch holds sentences of one length, so that no work goes to padding. Its gradient therefore leans
    towards that length. Two things undo this: short and long batches take turns, and every step's loss is
    divided by the same `mean_tokens`, so a token of a short sentence counts no more than any other.
    """

    def __init__(
        self,
        source_lengths: Indices,
        target_lengths: Indices,
        size: StepSize,
        seed: int,
        epochs: Epochs | None = None,
    ) -> None:
        self.epochs = epochs or Epochs(target_lengths)
        self.source_lengths = source_lengths
        self.target_lengths = target_lengths
        self.size = size
        self.seed = seed
        self._starts = size.starts(self.epochs.lengths)
        self.steps_per_epoch = len(self._starts)
        self.mean_tokens = float((self.epochs.lengths + 1).sum()) / self.steps_per_epoch  # with end tokens
        self._epoch = -1
        self._batches: list[Indices] = []

    def batch(self, step: int) -> Indices:
        epoch, index = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._plan(epoch)
        return self._batches[index]

    def _plan(self, epoch: int) -> list[Indices]:
        random = np.random.default_rng([self.seed, epoch])
        order = random.permutation(self.epochs.pairs(epoch, self.seed))
        source, target = self.source_lengths[order], self.target_lengths[order]
        if self.size.pairs:
            pool = np.arange(len(order)) // (self.size.pairs * self.size.shares * POOL_BATCHES)
        else:  # one pool, as `starts` assumes. The noise gives a pair other neighbours in each epoch.
            pool, source = np.zeros_like(order), source * random.integers(90, 111, len(order))
        # The source length runs up and down in turn, so a batch that spans two target lengths is even too.
        order = order[np.lexsort((np.where(target % 2, source, -source), target, pool))]
        batches = np.split(order, self._starts[1:])
        batches.sort(key=lambda batch: self.target_lengths[batch[0]])
        # Any few multiples in a row of the golden ratio spread evenly over [0, 1), and so over the lengths.
        spread = (random.random() + np.arange(len(batches)) * GOLDEN_RATIO) % 1
        return [batches[rank] for rank in spread.argsort().argsort()]


def batches_by_length(lengths: Sequence[int], most_rows: int, most_tokens: int) -> list[list[int]]:
    """The indices of all `lengths`, longest first, in batches that hold at most `most_tokens` when padded."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    batches, start = [], 0
    while start < len(order):
        rows = max(1, min(most_rows, most_tokens // (lengths[order[start]] + 1)))
        batches.append(order[start : start + rows])
        start += rows
    return batches
