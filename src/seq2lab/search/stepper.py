"""The interface through which every search uses a model, or several models as one."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor


class Stepper(Protocol):
    """A model that gives the next token's distribution, one step at a time.

    A state has N rows, one for each hypothesis, grouped by sentence with equally many for each.
    It is never changed in place.
    """

    def start(self, source: Tensor) -> Any:
        """The state before the start token, with one row for each sentence of `source` [B,S]."""

    def step(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Read `tokens` [N]: the next one's log-probabilities [N,V], the caller's to change, and a state."""

    def select(self, state: Any, rows: Tensor, sentences: Tensor | None = None) -> Any:
        """The state of these `rows`, which may repeat. Give `sentences` when the rows cover only those."""


class Ensemble:
    """The next token's probability is the mean of the members', who must share their tokenizers."""

    def __init__(self, members: Sequence[Stepper]) -> None:
        self.members = members

    def start(self, source: Tensor) -> list[Any]:
        return [member.start(source) for member in self.members]

    def step(self, tokens: Tensor, state: list[Any]) -> tuple[Tensor, list[Any]]:
        steps = [member.step(tokens, own) for member, own in zip(self.members, state, strict=True)]
        log_probs, states = zip(*steps, strict=True)
        return torch.stack(log_probs).logsumexp(0) - math.log(len(steps)), list(states)

    def select(self, state: list[Any], rows: Tensor, sentences: Tensor | None = None) -> list[Any]:
        return [member.select(own, rows, sentences) for member, own in zip(self.members, state, strict=True)]
