"""Whether a difference between two systems on one test set is more than chance, under any metric."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seq2lab.metrics.base import Metric, Statistics

TRIALS = 1000
_AT_ONCE = 100  # trials, so that a large test set needs little memory


def scores_of(metric: Metric, sums: Statistics) -> NDArray[np.float64]:
    """[...]: the score of each row of `sums` [...,k]."""
    rows = sums.reshape(-1, sums.shape[-1])
    return np.fromiter(map(metric.score, rows), float).reshape(sums.shape[:-1])


def p_value(metric: Metric, first: Statistics, second: Statistics, trials: int = TRIALS) -> float:
    """How often the scores differ as much when two systems' rows [N,k] are swapped at random.

    This is approximate randomisation. sacreBLEU's own does not count a tie as "as much", and so finds a
    difference in a single sentence significant.
    """
    differences = (second.astype(float) - first)[(second != first).any(1)]
    random = np.random.default_rng(0)
    swaps = np.concatenate(
        [random.integers(2, size=(size, len(differences))) @ differences for size in _chunks(trials)]
    )
    swapped = abs(scores_of(metric, first.sum(0) + swaps) - scores_of(metric, second.sum(0) - swaps))
    observed = abs(metric.score(first.sum(0)) - metric.score(second.sum(0)))
    return (1 + int((swapped >= observed - 1e-9).sum())) / (1 + trials)


def bootstrap(metric: Metric, rows: Statistics, resamples: int, seed: int = 0) -> NDArray[np.float64]:
    """[resamples,R]: the scores of the runs `rows` [R,N,k] on test sets drawn again, the same for all."""
    runs, sentences, _ = rows.shape
    by_sentence = rows.transpose(1, 0, 2).reshape(sentences, -1).astype(float)
    random = np.random.default_rng(seed)
    sums = []
    for size in _chunks(resamples):
        drawn = random.integers(sentences, size=(size, sentences)) + sentences * np.arange(size)[:, None]
        times = np.bincount(drawn.ravel(), minlength=size * sentences).reshape(size, sentences)
        sums.append(times @ by_sentence)
    return scores_of(metric, np.concatenate(sums).reshape(resamples, runs, -1))


def _chunks(total: int) -> Iterator[int]:
    return (min(_AT_ONCE, total - done) for done in range(0, total, _AT_ONCE))
