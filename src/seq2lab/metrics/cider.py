"""CIDEr-D (Vedantam et al. 2015), as the COCO caption evaluation computes it."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from seq2lab.core.registry import register
from seq2lab.metrics.base import Ratio, References, nrefs
from seq2lab.metrics.words import caption_words, ngrams

ORDERS = (1, 2, 3, 4)
SIGMA = 6  # the width of the penalty for a difference in length, in words


class _Caption(NamedTuple):
    length: int
    orders: list[tuple[dict[tuple[str, ...], float], float]]  # the TF-IDF of each n-gram, and their norm


@register("metric", "cider")
class Cider(Ratio):
    """How well a caption agrees with all its references, in n-grams that few pictures' references have.

    The document frequencies are those of the whole set, also when a part of it is scored. So a picture's
    score is the same in each bucket and each resample. A row holds that score, and 1.
    """

    label = "CIDEr-D"
    ignores_form = True

    def __init__(self, references: References = ()) -> None:
        self._pictures = len(references)
        self._frequencies: Counter[tuple[str, ...]] = Counter()
        for each in references:
            grams = {gram for found in map(caption_words, each) for n in ORDERS for gram in ngrams(found, n)}
            self._frequencies.update(grams)
        self._caption = lru_cache(10_000)(self._weigh)
        self.signature = f"{nrefs(references)}|case:lc|tok:caption|df:references|sigma:{SIGMA}"

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[tuple[float, int]]:
        rows = []
        for hypothesis, given in zip(hypotheses, references, strict=True):
            total = sum(_similarity(self._caption(hypothesis), self._caption(text)) for text in given)
            rows.append((10 * total / len(given), 1))
        return rows

    def objection(self, references: References) -> str | None:
        if self._pictures == 1:
            return "CIDEr-D needs at least two pictures: it weighs words by how rare they are among them"
        return super().objection(references)

    def _weigh(self, text: str) -> _Caption:
        """weight = count · log(pictures / pictures whose references have the n-gram)"""
        found = caption_words(text)
        weights = [
            {
                gram: count * math.log(max(1, self._pictures) / self._frequencies.get(gram, 1))
                for gram, count in Counter(ngrams(found, order)).items()
            }
            for order in ORDERS
        ]
        return _Caption(len(found), [(each, math.hypot(*each.values())) for each in weights])


def _similarity(output: _Caption, reference: _Caption) -> float:
    """exp(−Δlength² / 2σ²) · the mean over orders of min(o, r)·r / (|o| |r|)"""
    total = 0.0
    for (ours, our_norm), (theirs, their_norm) in zip(output.orders, reference.orders, strict=True):
        if our_norm and their_norm:
            shared = sum(min(ours[gram], theirs[gram]) * theirs[gram] for gram in ours if gram in theirs)
            total += shared / (our_norm * their_norm)
    return math.exp(-((output.length - reference.length) ** 2) / (2 * SIGMA**2)) * total / len(ORDERS)
