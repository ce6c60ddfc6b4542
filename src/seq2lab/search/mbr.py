"""Minimum Bayes risk: of many samples, prefer the one that agrees most with all of them, by chrF.

This is sacreBLEU's chrF, and a test checks that. sacreBLEU's function would count the n-grams of both
texts anew for each of the N² pairs.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

ORDERS = 6  # of character n-grams
BETA = 2  # recall counts so many times as much as precision


def rank_by_agreement(samples: Sequence[str]) -> list[int]:
    """The index of each distinct text in `samples`, the one with the highest mean chrF first."""
    counts = Counter(samples)
    texts = list(counts)
    expected = pairwise_chrf(texts) @ np.array(list(counts.values()))
    return [samples.index(texts[index]) for index in np.argsort(-expected, kind="stable")]


def pairwise_chrf(texts: Sequence[str]) -> NDArray[np.float64]:
    """[N,N] the chrF, from 0 to 1, of each text against each text as its reference."""
    letters = ["".join(text.split()) for text in texts]
    precision, recall, orders = np.zeros((3, len(texts), len(texts)))
    for n in range(1, ORDERS + 1):
        matches = _shared_ngrams(letters, n)
        totals = matches.diagonal()
        precision += matches / np.maximum(totals, 1)[:, None]
        recall += matches / np.maximum(totals, 1)
        orders += np.outer(totals, totals) > 0  # an order counts where both texts are long enough for it
    weighted = (BETA**2 * precision + recall) * orders
    return np.divide(
        (1 + BETA**2) * precision * recall, weighted, out=np.zeros_like(recall), where=weighted > 0
    )


def _shared_ngrams(texts: Sequence[str], n: int) -> NDArray[np.float64]:
    """[N,N] how many n-grams each two texts share, a repeated one as often as both hold it."""
    holders: dict[tuple[str, int], list[int]] = {}  # the texts that hold an n-gram's k-th occurrence
    for index, text in enumerate(texts):
        for ngram, count in Counter(text[start : start + n] for start in range(len(text) - n + 1)).items():
            for occurrence in range(count):
                holders.setdefault((ngram, occurrence), []).append(index)
    shared = [indices for indices in holders.values() if len(indices) > 1]
    holds = np.zeros((len(shared), len(texts)), np.float32)
    for row, indices in zip(holds, shared, strict=True):
        row[indices] = 1
    matches = (holds.T @ holds).astype(np.float64)
    np.fill_diagonal(matches, [max(0, len(text) - n + 1) for text in texts])
    return matches
