"""Which of a Transformer's maps align words best, judged with neither a corpus nor gold links.

The model translates random rows of its commonest words. Each token that it writes is linked to the word with
which it occurs most, by the Dice coefficient, and the map that agrees most with those links is the best.
"""

import random
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor

from seq2lab.data.tokenizer import Tokenizer

WORDS, ROWS, WORDS_IN_A_ROW = 32, 32, 6  # so each word is in about six rows
LONGEST_OUTPUT, BATCH = 15, 8  # tokens; rows at once, few so that a large model shows its progress


def random_rows(tokenizer: Tokenizer) -> list[list[int]]:
    """The same rows every time. A vocabulary lists its commonest pieces first, but a piece that begins
    another may be a mere step of BPE, which training never saw. So whole words are preferred."""
    ids = list(tokenizer.pieces())
    labels = dict(zip(ids, tokenizer.labels(ids), strict=True))
    stems = {first for first, second in pairwise(sorted(labels.values())) if second.startswith(first)}
    ids.sort(key=lambda i: (labels[i] in stems, not labels[i].strip().isalpha(), labels[i][:1] != " "))
    words, dice = ids[:WORDS], random.Random(0)
    rows = [dice.sample(words, min(WORDS_IN_A_ROW, len(words))) for _ in range(ROWS)]
    return tokenizer.encode(tokenizer.decode(rows))


def likely_links(sources: Sequence[list[int]], targets: Sequence[list[int]]) -> list[Tensor]:
    """For each pair [T,S]: the Dice coefficient where it is a target token's greatest, and elsewhere 0."""

    def occurs(tokens: list[int], rows: Sequence[list[int]]) -> Tensor:
        return Tensor([[token in row for row in rows] for token in tokens]).view(len(tokens), len(rows))

    links = []
    for source, target in zip(sources, targets, strict=True):
        read, written = occurs(source, sources), occurs(target, targets)
        together = written @ read.T - 1  # the pair itself is no evidence
        dice = 2 * together / (written.sum(1)[:, None] + read.sum(1))
        dice[:, read.all(1)] = 0  # a prefix is in every row, and translates nothing
        links.append(dice * (dice == dice.amax(1, keepdim=True)))
    return links


def agreement(weights: Tensor, links: Tensor) -> float:
    """Σ links_ts · weights_ts · weights_ts / Σ_u weights_us, without the end tokens of `weights` [T+1,S+1].

    So a link counts if each of its tokens prefers the other. Top layers look at a noun for all of its phrase.
    """
    weights = weights[:-1, :-1]
    return float((links * weights * weights / weights.sum(0).clamp(min=1e-9)).sum())
