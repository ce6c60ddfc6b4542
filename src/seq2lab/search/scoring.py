"""What counts as a translation and what it scores: the same for every search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import BOS, EOS, PAD

LARGEST_DIVISOR = 1e30  # a long limit to a high power would overflow float32


class Hypothesis(NamedTuple):
    """A finished translation of one sentence."""

    tokens: list[int]  # without the end token
    log_prob: float
    score: float
    proven: bool | None = None  # to be the best of all; only exact search says
    cut: bool = False  # by the length limit


@dataclass(frozen=True)
class Scoring:
    """score = log-probability / length^length_penalty, the end token counted in both.

    Constraints only rule tokens out, so a log-probability stays the model's. Where they conflict, the forced
    prefix comes first, then the length limit, then the blocking of n-grams, and the minimum length last.
    """

    length_penalty: float
    limits: Tensor  # [B] the greatest length for each sentence; there the end token is forced
    banned: Tensor  # tokens that are never written
    # The range of `limits`, known to the host so that a step need not ask the device.
    shortest_limit: int
    longest_limit: int
    min_length: int  # tokens before the end token
    no_repeat_ngram: int  # no run of so many tokens comes twice; 0 blocks none
    forced: Tensor  # [B,P] the tokens that each translation begins with, padded

    @classmethod
    def create(
        cls,
        limits: Sequence[int],
        length_penalty: float = 0.0,
        banned: Sequence[int] = (PAD, BOS),
        device: torch.device | str = "cpu",
        *,
        min_length: int = 0,
        no_repeat_ngram: int = 0,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> "Scoring":
        prefixes = prefixes or [[]] * len(limits)
        limits = [max(limit, len(prefix) + 1) for limit, prefix in zip(limits, prefixes, strict=True)]
        forced = pad(prefixes)[:, :-1]
        forced[forced == EOS] = PAD  # a prefix is to be continued
        return cls(
            length_penalty,
            torch.tensor(limits, device=device),
            torch.tensor(banned, dtype=torch.long, device=device),
            min(limits),
            max(limits),
            min_length,
            no_repeat_ngram,
            torch.tensor(forced, device=device),
        )

    def select(self, sentences: Tensor) -> "Scoring":
        return replace(self, limits=self.limits[sentences], forced=self.forced[sentences])

    def score(self, log_prob: Tensor, length: int) -> Tensor:
        return log_prob / divisor(length, self.length_penalty)

    def bound(self, log_prob: Tensor) -> Tensor:
        """The most that any continuation of prefixes with `log_prob` [B,K] can score."""
        return log_prob / self._longest_divisor()

    def floor(self, score: Tensor) -> Tensor:
        """The inverse of `bound`: the log-probability that a prefix must exceed to beat `score` [B,K]."""
        return score * self._longest_divisor()

    def constrain(self, log_probs: Tensor, prefixes: Tensor) -> Tensor:
        """Rule out, in place, the entries of `log_probs` [B,K,V] that may not follow `prefixes` [B,K,t]."""
        log_probs.index_fill_(-1, self.banned, -torch.inf)
        written = prefixes.shape[-1]
        if 0 < self.no_repeat_ngram <= written:
            self._block_repeats(log_probs, prefixes)
        if written < self.forced.shape[1]:
            _allow_only(log_probs, self.forced[:, written, None, None], self.forced[:, written] != PAD)
        if written + 1 >= self.shortest_limit:
            _allow_only(log_probs, EOS, self.limits <= written + 1)
        if written < self.min_length:
            _forbid_the_end(log_probs)
        return log_probs

    def _longest_divisor(self) -> Tensor:
        return (self.limits[:, None].float() ** self.length_penalty).clamp(max=LARGEST_DIVISOR)

    def _block_repeats(self, log_probs: Tensor, prefixes: Tensor) -> None:
        """Wherever a prefix's last n-1 tokens stood before, rule out the token that followed them."""
        n, written = self.no_repeat_ngram, prefixes.shape[-1]
        ngrams = prefixes.unfold(-1, n, 1)  # [B,K,t-n+1,n]
        repeats = (ngrams[..., :-1] == prefixes[..., None, written - n + 1 :]).all(-1)
        if written < self.forced.shape[1]:
            repeats &= self.forced[:, written, None, None] == PAD
        log_probs.scatter_add_(-1, ngrams[..., -1], torch.where(repeats, -torch.inf, 0).to(log_probs.dtype))


def divisor(length: int, length_penalty: float) -> float:
    return min(length**length_penalty, LARGEST_DIVISOR)


def _allow_only(log_probs: Tensor, token: Tensor | int, sentences: Tensor) -> None:
    """Where `sentences` [B] is true, rule out all of `log_probs` [B,K,V] but `token`, one or [B,1,1]."""
    others = torch.arange(log_probs.shape[-1], device=log_probs.device) != token
    log_probs.masked_fill_(sentences[:, None, None] & others, -torch.inf)


def _forbid_the_end(log_probs: Tensor) -> None:
    """Rule out the end token in `log_probs` [B,K,V], except where no other token is left."""
    best_other = torch.maximum(log_probs[..., :EOS].amax(-1), log_probs[..., EOS + 1 :].amax(-1))
    log_probs[..., EOS].masked_fill_(best_other > -torch.inf, -torch.inf)
