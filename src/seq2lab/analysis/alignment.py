"""Word links from attention."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.link_scores import AlignmentScores, score_links
from seq2lab.core.progress import Progress
from seq2lab.data.links import Link, Links, Side
from seq2lab.errors import UserError
from seq2lab.inference.maps import MapChoice
from seq2lab.inference.translator import Translator
from seq2lab.search.batches import BATCH_BUDGET, in_batches

# In a sentence, and in a batch: the concat score may hold T * S vectors for each pair.
MAX_TOKENS = 1000
# Standard deviations of the sign test, within which the best of a few hundred heads may just be lucky.
LUCK = 3


def peak_words(maps: NDArray[np.float32], source: Side, target: Side) -> NDArray[np.intp]:
    """For each of `maps` [M,T+1,S+1] and each target word, the source word with the most weight, or -1.

    A source word gets the sum of its tokens' weights, and a target word the mean of its tokens' rows.
    A target word that looks most at the source's end token translates no word, and gets -1.
    """
    between_words = _membership(target).T @ maps @ _membership(source)
    peaks = between_words[:, :-1].argmax(2)  # dividing a row to make it a mean would not move its peak
    return np.where(peaks < len(source.words), peaks, -1)


def _membership(side: Side) -> NDArray[np.float32]:
    """[tokens+1, words+1]: each token's share in each word, with the end token as a word of its own."""
    shares = np.zeros((len(side.tokens) + 1, len(side.words) + 1), np.float32)
    for row, owners in zip(shares, [*side.owners, [len(side.words)]], strict=True):
        row[owners] = 1 / max(len(owners), 1)
    return shares


def align(
    translator: Translator, pairs: Sequence[tuple[Side, Side]], choices: Sequence[MapChoice]
) -> Iterator[list[list[Link]]]:
    """For each of the `choices` in turn, the links of every pair. A pair with a blank side has none.

    Each target is forced once, and each of its words is linked to its peak.
    """
    translator.refuse_long_targets(target.tokens for _, target in pairs)
    lengths = {}
    for index, (source, target) in enumerate(pairs):
        if (length := max(len(source.tokens), len(target.tokens))) > MAX_TOKENS:
            raise UserError(
                f"Line {index + 1} has {length:,} tokens; the limit is {MAX_TOKENS:,}. "
                "Split it into sentences."
            )
        if source.tokens and target.tokens:
            lengths[index] = length

    def link_batch(indices: list[int]) -> list[NDArray[np.intp]]:
        sources, targets = zip(*(pairs[index] for index in indices), strict=True)
        found = translator.attention_by_head(*([side.tokens for side in each] for each in (sources, targets)))
        maps = (torch.stack([each.of(by_head) for each in choices]).cpu().numpy() for by_head in found)
        return list(map(peak_words, maps, sources, targets))

    with weights_reused(), Progress("Aligning", len(lengths), "lines") as bar:
        found = in_batches(link_batch, lengths, MAX_TOKENS, BATCH_BUDGET // MAX_TOKENS, bar.update)
    for place in range(len(choices)):
        peaks: list[list[int]] = [found[n][place].tolist() if n in found else [] for n in range(len(pairs))]
        yield [sorted((i, j) for j, i in enumerate(row) if i >= 0) for row in peaks]


def maps_to_link(translator: Translator, every: bool = False, **which: Any) -> list[MapChoice]:
    """The one map that `which` asks for, as in `Translator.choose_map`, or `every` map of the model."""
    if not (found := translator.attention_by_head(translator.model.source.read(["a"]), [[]])):
        raise UserError(
            "This model has no attention, so it links no words. Use one trained with model/attention=concat."
        )
    layers, heads = (range(1, count + 1) for count in found[0].shape[:2])
    asked = product(layers, [None, *heads], [False, True])
    options = [dict(zip(MapChoice._fields, each, strict=True)) for each in asked] if every else [which]
    return list(dict.fromkeys(translator.choose_map(found[0], **each) for each in options))


def rank_maps(
    translator: Translator, pairs: Sequence[tuple[Side, Side]], gold: Sequence[Links]
) -> tuple[dict[MapChoice, AlignmentScores], MapChoice]:
    """The scores of every map, best first, and the map to use.

    That is the best mean of a layer, unless the best head makes fewer errors in clearly more of the pairs.
    """
    choices, scores, errors = maps_to_link(translator, every=True), {}, {}
    for choice, found in zip(choices, align(translator, pairs, choices), strict=True):
        scores[choice] = score_links(found, gold)
        lines = zip(map(set, found), gold, strict=True)
        errors[choice] = np.array([len(ours - links.possible | links.sure - ours) for ours, links in lines])
    ranked = sorted(choices, key=lambda choice: scores[choice].aer)
    best, best_mean = ranked[0], next(choice for choice in ranked if not choice.head)
    wins = np.sign(errors[best_mean] - errors[best])
    is_clear = wins.sum() > LUCK * np.linalg.norm(wins)
    return {choice: scores[choice] for choice in ranked}, best if is_clear else best_mean
