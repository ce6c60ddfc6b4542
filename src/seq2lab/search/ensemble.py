"""Several models as one Stepper."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from seq2lab.search.stepper import Stepper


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
