"""The error rate of word links (Och and Ney 2003)."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from seq2lab.data.links import Link, Links
from seq2lab.errors import UserError


class AlignmentScores(NamedTuple):
    """Each from 0 to 1. `aer` is the alignment error rate."""

    precision: float
    recall: float
    aer: float


def score_links(found: Sequence[Collection[Link]], gold: Sequence[Links]) -> AlignmentScores:
    """Over the whole set. A possible link is right if it is found, and is not missed if it is not."""
    pairs = list(zip(found, gold, strict=True))
    proposed, needed = sum(map(len, found)), sum(len(links.sure) for links in gold)
    if not needed:
        raise UserError("The gold file has no sure link, so there is no recall. Write sure links as 1-2.")
    sure = sum(len(links.sure.intersection(ours)) for ours, links in pairs)
    possible = sum(len(links.possible.intersection(ours)) for ours, links in pairs)
    aer = 1 - (sure + possible) / (proposed + needed)
    return AlignmentScores(precision=possible / max(proposed, 1), recall=sure / needed, aer=aer)
