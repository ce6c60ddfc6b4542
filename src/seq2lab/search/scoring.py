"""What counts as a translation and what it scores: the same for every search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from seq2lab.text.tokenizer import BOS, EOS, PAD


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end token
    log_prob: float
    score: float


@dataclass(frozen=True)
class Scoring:
    """score = log-probability / length^length_penalty, the end token counted in both."""

    length_penalty: float
    limits: Tensor  # [B] the greatest length for each sentence; there the end token is forced
    banned: Tensor  # tokens that are never written
    # The range of `limits`, known to the host so that a step need not ask the device.
    shortest_limit: int
    longest_limit: int

    @classmethod
    def create(
        cls,
        limits: Sequence[int],
        length_penalty: float = 0.0,
        banned: Sequence[int] = (PAD, BOS),
        device: torch.device | str = "cpu",
    ) -> "Scoring":
        return cls(
            length_penalty,
            torch.tensor(limits, device=device),
            torch.tensor(banned, dtype=torch.long, device=device),
            min(limits),
            max(limits),
        )

    def select(self, sentences: Tensor) -> "Scoring":
        return replace(self, limits=self.limits[sentences])

    def score(self, log_prob: Tensor, length: Tensor | int) -> Tensor:
        return log_prob / length**self.length_penalty

    def bound(self, log_prob: Tensor) -> Tensor:
        """The most that any continuation of prefixes with `log_prob` [B,K] can score."""
        return self.score(log_prob, self.limits[:, None])

    def constrain(self, log_probs: Tensor, prefixes: Tensor) -> Tensor:
        """Rule out, in place, the entries of `log_probs` [B,K,V] that may not follow `prefixes` [B,K,t]."""
        log_probs.index_fill_(-1, self.banned, -torch.inf)
        length = prefixes.shape[-1] + 1
        if length >= self.shortest_limit:
            not_end = torch.arange(log_probs.shape[-1], device=log_probs.device) != EOS
            log_probs.masked_fill_((self.limits <= length)[:, None, None] & not_end, -torch.inf)
        return log_probs
