"""Subword sampling: in training, a sentence is cut into pieces anew each time that it comes up.

SentencePiece has samplers too, but with one seed they draw differently in each process. A resumed run would
then differ from an unbroken one, and the ranks of a run would disagree on a step's number of tokens.
"""

import math
from bisect import bisect
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from random import Random

from seq2lab.data.tokenizer import SPACE_MARK, Tokenizer

_REMEMBERED = 2**15  # words, or stages of merging one


class Sampler:
    """Cuts a sentence into pieces at random. No piece spans two words, so each word is cut by itself."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._pieces = tokenizer.pieces()
        self._ids = {piece.text: token for token, piece in self._pieces.items()}

    def sample(self, tokens: Iterable[int], random: Random) -> list[int]:
        """Other ids for the text that `tokens` spell. Bytes stay as they are."""
        sampled: list[int] = []
        word = ""
        for token in tokens:
            piece = self._pieces.get(token)
            if word and (piece is None or piece.text.startswith(SPACE_MARK)):
                sampled += self._cut(word, random)
                word = ""
            if piece is None:
                sampled.append(token)
            else:
                word += piece.text
        return sampled + self._cut(word, random)

    def _cut(self, word: str, random: Random) -> list[int]:
        raise NotImplementedError


class UnigramSampler(Sampler):
    """Kudo 2018: of all the ways to cut a word, each is drawn in proportion to its probability^alpha."""

    def __init__(self, tokenizer: Tokenizer, alpha: float) -> None:
        super().__init__(tokenizer)
        self._alpha = alpha
        self._longest = max(map(len, self._ids))
        self._choices = lru_cache(_REMEMBERED)(self._find_choices)

    def _cut(self, word: str, random: Random) -> list[int]:
        choices, tokens, start = self._choices(word), [], 0
        while start < len(word):
            options, bounds = choices[start]
            tokens.append(options[bisect(bounds, random.random())])
            start += len(self._pieces[tokens[-1]].text)
        return tokens

    def _find_choices(self, word: str) -> dict[int, tuple[list[int], list[float]]]:
        """For each index, the pieces that can start there, and the bounds that share [0, 1) among them.

        A piece's share is its own weight times that of all the ways to cut the rest, so we work backwards.
        """
        choices = {}
        rest = {len(word): 0.0}  # from each index on: the logarithm of the summed weight of all cuts
        for start in reversed(range(len(word))):
            log_weights = {
                token: self._alpha * self._pieces[token].score + rest[end]
                for end in range(start + 1, min(start + self._longest, len(word)) + 1)
                if end in rest and (token := self._ids.get(word[start:end])) is not None
            }
            if log_weights:
                peak = max(log_weights.values())
                *sums, total = accumulate(math.exp(each - peak) for each in log_weights.values())
                rest[start] = peak + math.log(total)
                choices[start] = list(log_weights), [each / total for each in sums]
        return choices


class BpeSampler(Sampler):
    """BPE-dropout (Provilkov et al. 2020): merge as BPE does, but at each turn pass over each possible merge
    with probability `dropout`. The word is done when a turn has no merge left."""

    def __init__(self, tokenizer: Tokenizer, dropout: float) -> None:
        super().__init__(tokenizer)
        self._dropout = dropout
        self._merges = lru_cache(_REMEMBERED)(self._find_merges)

    def _cut(self, word: str, random: Random) -> list[int]:
        parts = tuple(word)
        while True:
            for index in self._merges(parts):
                if random.random() >= self._dropout:
                    parts = (*parts[:index], parts[index] + parts[index + 1], *parts[index + 2 :])
                    break
            else:
                return [self._ids[part] for part in parts]

    def _find_merges(self, parts: tuple[str, ...]) -> list[int]:
        """The indices of the parts that make a piece with the next part, the earliest learnt first."""
        ranks = {
            index: -self._pieces[token].score
            for index in range(len(parts) - 1)
            if (token := self._ids.get(parts[index] + parts[index + 1])) is not None
        }
        return sorted(ranks, key=ranks.__getitem__)


def new_sampler(tokenizer: Tokenizer, sampling: float) -> Sampler:
    """`sampling` is the setting of that name: a dropout for BPE, and alpha for a unigram model."""
    return (BpeSampler if tokenizer.kind == "bpe" else UnigramSampler)(tokenizer, sampling)
