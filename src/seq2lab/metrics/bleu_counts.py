"""BLEU of many systems on one test set, and whether a difference between two is more than chance."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.helpers import extract_all_word_ngrams

from seq2lab.metrics.corpus_scores import Metrics

ORDERS = 4
TRIALS = 1000
_AT_ONCE = 100  # trials, so that a large test set needs little memory

# [N,10] for each sentence: matching n-grams of 4 orders, all its n-grams, its length and the reference's.
Counts = NDArray[np.int64]


class BleuCounter:
    """Systems often agree, so each reference and each translation is counted only once."""

    def __init__(self, metrics: Metrics, references: Sequence[str]) -> None:
        def ngrams(text: str) -> tuple[Counter[tuple[str, ...]], int]:
            return extract_all_word_ngrams(metrics.tokenize(text), 1, ORDERS)

        wanted = [ngrams(reference) for reference in references]

        @cache
        def count(place: int, text: str) -> list[int]:
            (found, length), (reference, reference_length) = ngrams(text), wanted[place]
            matches = [0] * ORDERS
            for ngram in found.keys() & reference.keys():
                matches[len(ngram) - 1] += min(found[ngram], reference[ngram])
            return [*matches, *(max(0, length - order) for order in range(ORDERS)), length, reference_length]

        self._count = count

    def counts(self, texts: Sequence[str]) -> Counts:
        return np.array([self._count(place, text) for place, text in enumerate(texts)])


def bleu(counts: Counts) -> float:
    return float(bleu_of_sums(counts.sum(0)))


def bleu_of_sums(sums: NDArray[np.number], effective_order: bool = False) -> NDArray[np.float64]:
    """sacreBLEU's BLEU, smoothing included, for every row of `sums` [...,10] at once.

    `effective_order` leaves out the orders that a translation is too short for, as sentence BLEU does.
    """
    matches, totals = sums[..., :ORDERS], sums[..., ORDERS : 2 * ORDERS]
    length, reference_length = sums[..., -2], sums[..., -1]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, -1))
    logs = np.where(totals > 0, np.log(smoothed / np.maximum(totals, 1)), 0)
    orders = (totals > 0).sum(-1)
    log_brevity = np.minimum(0, 1 - reference_length / np.maximum(length, 1))
    score = 100 * np.exp(log_brevity + logs.sum(-1) / np.maximum(orders, 1))
    return np.where(matches.any(-1) & (effective_order | (orders == ORDERS)), score, 0.0)


def length_ratio(counts: Counts) -> float:
    return float(counts[:, -2].sum() / max(1, counts[:, -1].sum()))


def p_value(first: Counts, second: Counts, trials: int = TRIALS) -> float:
    """How often BLEU differs as much when the two systems swap their translations at random.

    This is approximate randomisation. sacreBLEU's own does not count a tie as "as much", and so finds a
    difference in a single sentence significant.
    """
    differences = (second - first)[(second != first).any(1)].astype(float)
    random = np.random.default_rng(0)
    swaps = np.concatenate(
        [random.integers(2, size=(size, len(differences))) @ differences for size in _chunks(trials)]
    )
    swapped = abs(bleu_of_sums(first.sum(0) + swaps) - bleu_of_sums(second.sum(0) - swaps))
    observed = abs(bleu(first) - bleu(second))
    return (1 + int((swapped >= observed - 1e-9).sum())) / (1 + trials)


def bootstrap(counts: Counts, resamples: int, seed: int = 0) -> NDArray[np.float64]:
    """[resamples,R]: the BLEU of the runs `counts` [R,N,10] on test sets drawn again, the same for all."""
    runs, sentences, _ = counts.shape
    by_sentence = counts.transpose(1, 0, 2).reshape(sentences, -1).astype(float)
    random = np.random.default_rng(seed)
    sums = []
    for size in _chunks(resamples):
        drawn = random.integers(sentences, size=(size, sentences)) + sentences * np.arange(size)[:, None]
        times = np.bincount(drawn.ravel(), minlength=size * sentences).reshape(size, sentences)
        sums.append(times @ by_sentence)
    return bleu_of_sums(np.concatenate(sums).reshape(resamples, runs, -1))


def _chunks(total: int) -> Iterator[int]:
    return (min(_AT_ONCE, total - done) for done in range(0, total, _AT_ONCE))
