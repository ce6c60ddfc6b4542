"""Word links from attention: force the reference, merge subwords, and link each target word to its peak."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.alignment.scores import Link
from seq2lab.data.languages import UNSPACED
from seq2lab.data.lines import clean
from seq2lab.data.tokenizer import SourceEncoding, Tokenizer
from seq2lab.errors import UserError
from seq2lab.search.batches import BATCH_BUDGET, in_batches
from seq2lab.translator import Translator

# In a sentence, and in a batch: the concat score may hold T * S vectors for each pair.
MAX_TOKENS = 1000

_WORD = regex.compile(r"\S+")
_WORD_OR_CHARACTER = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")


class Side(NamedTuple):
    """One sentence of a pair, in tokens and in words."""

    tokens: list[int]
    words: list[str]
    owners: list[list[int]]  # for each token, the words that it is part of


def split_words(text: str, by_character: bool = False) -> list[str]:
    """The words that links count. Any space divides words, a no-break space too, as in `str.split`."""
    return (_WORD_OR_CHARACTER if by_character else _WORD).findall(clean(text))


def read_side(
    text: str, tokenizer: Tokenizer, by_character: bool = False, max_tokens: int | None = None
) -> Side:
    """Of a document, the model reads only the first `max_tokens`. The words after them are left out."""
    encoding = SourceEncoding(max_tokens)
    read = encoding.text(tokenizer.normalise(text))
    [tokens] = encoding.rows(tokenizer, [read])
    words = split_words(text, by_character)
    letters_of = (index for index, word in enumerate(words) for _ in tokenizer.normalise(word))
    word_of_letter = list(islice(letters_of, len(read)))
    owners: list[list[int]] = []
    done = 0
    for label in tokenizer.spell(read, tokens):
        letters = len("".join(label.split()))
        if label or not owners:
            # A token that is only a space belongs to the next word.
            owners.append(sorted(set(word_of_letter[done : done + max(letters, 1)])))
        else:  # a further byte of the same character
            owners.append(owners[-1])
        done += letters
    last = max(chain(*owners), default=-1)
    return Side(tokens, words[: last + 1] if max_tokens else words, owners)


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
    """The links of each pair, in order. A pair with a blank side has none."""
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
