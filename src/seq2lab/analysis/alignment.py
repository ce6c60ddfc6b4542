"""Word links from attention, and their error rate (Och and Ney 2003)."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from seq2lab.accelerate import weights_reused
from seq2lab.data.links import Link, Links, Side
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator
from seq2lab.search.batches import BATCH_BUDGET, in_batches

# In a sentence, and in a batch: the concat score may hold T * S vectors for each pair.
MAX_TOKENS = 1000


def link_words(weights: NDArray[np.float32], source: Side, target: Side) -> list[Link]:
    """Links from `weights` [T+1,S+1], whose last row and column are the end tokens'.

    A source word gets the sum of its tokens' weights, and a target word the mean of its tokens' rows.
    A target word that looks most at the source's end token translates no word, and gets no link.
    """
    weights = weights[: len(target.tokens) + 1, : len(source.tokens) + 1]  # without the padding
    between_words = _membership(target).T @ weights @ _membership(source)
    peaks = between_words[:-1].argmax(1).tolist()  # dividing a row to make it a mean would not move its peak
    return sorted((peak, index) for index, peak in enumerate(peaks) if peak < len(source.words))


def _membership(side: Side) -> NDArray[np.float32]:
    """[tokens+1, words+1]: each token's share in each word, with the end token as a word of its own."""
    shares = np.zeros((len(side.tokens) + 1, len(side.words) + 1), np.float32)
    for row, owners in zip(shares, [*side.owners, [len(side.words)]], strict=True):
        row[owners] = 1 / len(owners)
    return shares


@torch.inference_mode()
def align(translator: Translator, pairs: Sequence[tuple[Side, Side]]) -> list[list[Link]]:
    """Force each target, and link each of its words to its peak. A pair with a blank side has no links."""
    lengths = {}
    for index, (source, target) in enumerate(pairs):
        if (length := max(len(source.tokens), len(target.tokens))) > MAX_TOKENS:
            raise UserError(
                f"Line {index + 1} has {length:,} tokens; the limit is {MAX_TOKENS:,}. "
                "Split it into sentences."
            )
        if source.tokens and target.tokens:
            lengths[index] = length

    def link_batch(indices: list[int]) -> list[list[Link]]:
        sources, targets = zip(*(pairs[index] for index in indices), strict=True)
        source, target = (translator.tensor([side.tokens for side in sides]) for sides in (sources, targets))
        _, weights = translator.model.network(source, target)
        if weights is None:
            raise UserError(
                "This model has no attention, so it links no words. "
                "Use one trained with model/attention=concat."
            )
        return list(map(link_words, weights.float().cpu().numpy(), sources, targets))

    with weights_reused(), tqdm(total=len(lengths), unit=" lines", delay=2, leave=False, disable=None) as bar:
        found = in_batches(link_batch, lengths, MAX_TOKENS, BATCH_BUDGET // MAX_TOKENS, bar.update)
    return [found.get(index, []) for index in range(len(pairs))]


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
