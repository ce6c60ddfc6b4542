"""Blocking repetition (Paulus et al. 2018): finding the tokens that would bring a run of n words back."""

import torch
from torch import Tensor

from seq2lab.search.prefixes import Length

_BASE = 1_000_003  # a word is compared as the number whose digits, to this base, are its tokens


def would_repeat(prefixes: Tensor, written: Length, n: int, word_starts: Tensor | None) -> Tensor:
    """[B,K,t]: which tokens of `prefixes` [B,K,t] start a word after the n - 1 words that end the prefix.

    Only the first `written` tokens count. `word_starts` [V] marks the tokens that start a word; without
    it each token is a word. A word is blocked at its first token, so none is ever broken off.
    """
    position = torch.arange(prefixes.shape[-1], device=prefixes.device)
    counts = (position < written).expand_as(prefixes)
    starts = counts if word_starts is None else counts & word_starts[prefixes]
    word = starts.cumsum(-1)  # the number of each token's word, from 1
    place = position - (position * starts).cummax(-1).values  # of each token in its word
    digits = (prefixes + 1) * counts * _BASE**place
    words = prefixes.new_zeros(*prefixes.shape[:-1], len(position) + 1).scatter_add(-1, word, digits)

    repeats, next_word = starts & (word >= n), word[..., -1:] + 1
    for back in range(1, n):
        earlier, latest = (words.gather(-1, (each - back).clamp(min=0)) for each in (word, next_word))
        repeats = repeats & (earlier == latest)
    return repeats
