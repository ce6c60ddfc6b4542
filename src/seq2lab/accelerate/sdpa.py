"""Self-attention in torch's own kernel, which need not hold all Q × S weights of a long text."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.accelerate.agreement import Draw, FastPath, is_softmax, is_watched, require_smooth_softmax
from seq2lab.models.multihead import Heads, MultiheadAttention, Past


class FusedMultiheadAttention(MultiheadAttention):
    """Multi-head attention that computes no weights where only its output is asked for."""

    def forward(
        self, query: Tensor, seen: Past, allowed: Tensor, need_weights: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        if need_weights or not is_usual(self):
            return super().forward(query, seen, allowed, need_weights)
        queries = self._split(self.W_q(query))
        contexts = functional.scaled_dot_product_attention(queries, seen.keys, seen.values, allowed)
        return self._join(contexts), None


def is_usual(attention: MultiheadAttention) -> bool:
    """A hook may be added, or `attend` replaced, on a module that already has its fast class."""
    return "attend" not in attention.__dict__ and not is_watched(attention) and is_softmax(attention)


def _probe(real: MultiheadAttention, small: MultiheadAttention, draw: Draw) -> list[Tensor]:
    require_smooth_softmax(real)
    small.heads, small.W_q, small.W_o = 2, nn.Linear(6, 6), nn.Linear(6, 6)
    allowed = torch.rand(3, 1, 4, 5) < torch.linspace(1, 0.5, 5)
    return [small(draw(3, 4, 6), Heads(draw(3, 2, 5, 3), draw(3, 2, 5, 3)), allowed, False)[0]]


NAMES: tuple[Any, ...] = ("attend", "keys", "values", "W_q", "_split", "_join", "shape", "normalise", -0.5)
SDPA = FastPath(
    "sdpa", MultiheadAttention, FusedMultiheadAttention, ("attend", "forward"), NAMES, _probe, is_softmax
)
