"""The n best translations of a line, from those of its sentences."""

import heapq
from collections.abc import Sequence
from operator import itemgetter

from seq2lab.search.scoring import Hypothesis, divisor

Combination = tuple[float, tuple[Hypothesis, ...]]  # a line's score, and a hypothesis for each sentence


def best_combinations(
    sentences: Sequence[Sequence[Hypothesis]], count: int, length_penalty: float
) -> list[Combination]:
    """The `count` best choices of one hypothesis for each of the `sentences`, whose lists are best first.

    The first takes the best of each, and scores its log-probability over its penalised length. The others
    keep its lengths as the weights of their sentences' scores, so that none can outscore it.
    """
    lengths = [len(best.tokens) + 1 for best, *_ in sentences]
    found: list[Combination] = [(0.0, ())]
    for hypotheses, length in zip(sentences, lengths, strict=True):
        weight = divisor(length, length_penalty) / divisor(sum(lengths), length_penalty)
        longer = (
            (score + weight * each.score, (*chosen, each)) for score, chosen in found for each in hypotheses
        )
        found = heapq.nlargest(count, longer, key=itemgetter(0))
    return found


def combinations_in_order(
    sentences: Sequence[Sequence[Hypothesis]], length_penalty: float
) -> list[Combination]:
    """For samples: the first of each sentence, then the second, and so on. A short list repeats its last."""
    return [
        best_combinations([[each[min(rank, len(each) - 1)]] for each in sentences], 1, length_penalty)[0]
        for rank in range(max(map(len, sentences)))
    ]
