"""BLEU of many searches on one test set, and whether a difference between two is more than chance."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU

from seq2lab.analysis.metrics import Metrics

TRIALS = 1000

# [N,10] for each sentence: matching n-grams of 4 orders, all its n-grams, its length and the reference's.
Counts = NDArray[np.int64]


class BleuCounter:
    """Searches mostly agree, so each translation is counted only once."""

    def __init__(self, metrics: Metrics, references: Sequence[str]) -> None:
        scorer = BLEU(tokenize=metrics.tokenizer, effective_order=True, force=True)

        @cache
        def count(place: int, text: str) -> list[int]:
            found = scorer.sentence_score(text, [references[place]])
            return [*found.counts, *found.totals, found.sys_len, found.ref_len]

        self._count = count

    def counts(self, texts: Sequence[str]) -> Counts:
        return np.array([self._count(place, text) for place, text in enumerate(texts)])


def bleu(counts: Counts) -> float:
    return _bleu(counts.sum(0).tolist())


def length_ratio(counts: Counts) -> float:
    return float(counts[:, -2].sum() / max(1, counts[:, -1].sum()))


def p_value(first: Counts, second: Counts) -> float:
    """How often BLEU differs as much when the two systems swap their translations at random.

    This is approximate randomisation. sacreBLEU's own does not count a tie as "as much", and so finds a
    difference in a single sentence significant.
    """
    differences = (second - first)[(second != first).any(1)]
    swaps = np.random.default_rng(0).integers(2, size=(TRIALS, len(differences))) @ differences
    swapped = zip((first.sum(0) + swaps).tolist(), (second.sum(0) - swaps).tolist(), strict=True)
    observed = abs(bleu(first) - bleu(second))
    return (1 + sum(abs(_bleu(a) - _bleu(b)) >= observed for a, b in swapped)) / (1 + TRIALS)


def _bleu(sums: list[int]) -> float:
    return BLEU.compute_bleu(sums[:4], sums[4:8], sums[8], sums[9], smooth_method="exp").score
