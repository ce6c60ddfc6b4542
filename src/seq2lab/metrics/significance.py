"""Whether a difference between two systems on one test set is more than chance, under any metric."""

import numpy as np
from numpy.typing import NDArray

from seq2lab.metrics.base import Metric, Statistics

TRIALS = 1000


def scores_of(metric: Metric, sums: Statistics) -> NDArray[np.float64]:
    """[...]: the score of each row of `sums` [...,k]."""
    rows = sums.reshape(-1, sums.shape[-1])
    return np.fromiter(map(metric.score, rows), float).reshape(sums.shape[:-1])


def signed(difference: float) -> str:
    return f"{difference:+.2f}".replace("-", "−") if difference else "0.00"


def p_value(metric: Metric, first: Statistics, second: Statistics, trials: int = TRIALS) -> float:
    """How often the scores differ as much when two systems' rows [N,k] are swapped at random.

    This is approximate randomisation. sacreBLEU's own does not count a tie as "as much", and so finds a
    difference in a single sentence significant.
    """
    differences = (second.astype(float) - first)[(second != first).any(1)]
    random = np.random.default_rng(0)
    swaps = np.array([random.integers(2, size=len(differences)) @ differences for _ in range(trials)])
    swapped = abs(scores_of(metric, first.sum(0) + swaps) - scores_of(metric, second.sum(0) - swaps))
    observed = abs(metric.score(first.sum(0)) - metric.score(second.sum(0)))
    return (1 + int((swapped >= observed - 1e-9).sum())) / (1 + trials)


def bootstrap(metric: Metric, rows: Statistics, resamples: int, seed: int = 0) -> NDArray[np.float64]:
    """[resamples,R]: the scores of the runs `rows` [R,N,k] on test sets drawn again, the same for all."""
    return scores_of(metric, resampled_sums(rows, resamples, seed))


def resampled_sums(rows: Statistics, resamples: int, seed: int = 0) -> NDArray[np.float64]:
    """[resamples,R,k]: the sums of `rows` [R,N,k] over N sentences that are drawn with replacement."""
    sentences, random = rows.shape[1], np.random.default_rng(seed)
    rows = rows.astype(float)
    # How often each sentence is drawn, times its row.
    draws = (random.integers(sentences, size=sentences) for _ in range(resamples))
    return np.array([np.bincount(drawn, minlength=sentences) @ rows for drawn in draws])
