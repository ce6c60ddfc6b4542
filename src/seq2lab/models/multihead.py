"""Multi-head attention (Vaswani et al. 2017), for a Transformer's self-attention and cross-attention.

B is rows, Q queries, S the positions that are looked at, H the query's size and d = H / heads.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.core.registry import register
from seq2lab.errors import UserError
from seq2lab.models.normalisers import Normalising
from seq2lab.settings import Count


class Heads(NamedTuple):
    """A sequence as the heads see it. It does not depend on the query, so it is computed once."""

    keys: Tensor  # [B,heads,S,d]
    values: Tensor  # [B,heads,S,d]

    @property
    def length(self) -> int:
        return self.keys.shape[2]

    def select(self, rows: Tensor) -> "Heads":
        return Heads(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def extended(self, more: "Heads") -> "Heads":
        return Heads(torch.cat([self.keys, more.keys], 2), torch.cat([self.values, more.values], 2))


class HeadsBuffer(NamedTuple):
    """`Heads` of a fixed size, for CUDA graphs. The first `length` positions are filled."""

    keys: Tensor  # [B,heads,room,d]
    values: Tensor  # [B,heads,room,d]
    length: Tensor

    @classmethod
    def holding(cls, seen: Heads, room: int) -> "HeadsBuffer":
        keys, values = (
            functional.pad(each, (0, 0, 0, room - seen.length)) for each in (seen.keys, seen.values)
        )
        return cls(keys, values, torch.full((), seen.length, device=keys.device))

    def select(self, rows: Tensor) -> "HeadsBuffer":
        return HeadsBuffer(self.keys.index_select(0, rows), self.values.index_select(0, rows), self.length)

    def extended(self, more: Heads) -> "HeadsBuffer":
        """This writes in place, and so may be called only once on what `select` has copied."""
        free = self.length + torch.arange(more.length, device=self.length.device)
        keys, values = (
            self.keys.index_copy_(2, free, more.keys),
            self.values.index_copy_(2, free, more.values),
        )
        return HeadsBuffer(keys, values, self.length + more.length)


Past = Heads | HeadsBuffer


@register("attention", "multihead")
class MultiheadAttention(Normalising):
    """Head i has weights_i = softmax((W_q q)_iᵀ (W_k h_j)_i / √d) and c_i = Σ_j weights_ij (W_v h_j)_i.

    The output is W_o [c_1 ; c_2 ; ...]. A mask `allowed` broadcasts to [B,heads,Q,S].
    """

    def __init__(self, *, query_size: int, state_size: int, heads: Count = 4) -> None:
        super().__init__()
        if query_size % heads:
            raise UserError(
                f"{heads} heads cannot share a hidden_size of {query_size} equally. "
                f"Make it a multiple of {heads}, or change the number of heads."
            )
        self.heads = heads
        self.W_q = nn.Linear(query_size, query_size)
        self.W_k = nn.Linear(state_size, query_size, bias=False)  # a bias would move all scores alike
        self.W_v = nn.Linear(state_size, query_size)
        self.W_o = nn.Linear(query_size, query_size)

    def remember(self, states: Tensor) -> Heads:
        """The keys and values of `states` [B,S,D], laid out so that no later product has to copy them."""
        return Heads(self._split(self.W_k(states)).contiguous(), self._split(self.W_v(states)).contiguous())

    def attend(self, query: Tensor, seen: Past, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """For `query` [B,Q,H]: the output [B,Q,H], and the weights [B,heads,Q,S]."""
        scores = self._split(self.W_q(query)) @ seen.keys.mT * seen.keys.shape[-1] ** -0.5
        weights = self.normalise(scores, allowed)
        return self._join(weights @ seen.values), weights

    def forward(
        self, query: Tensor, seen: Past, allowed: Tensor, need_weights: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        """Layers call the module, so that its hooks fire. A fast path may skip weights that nobody needs."""
        return self.attend(query, seen, allowed)

    def _split(self, vectors: Tensor) -> Tensor:
        """[B,S,H] as [B,heads,S,d]."""
        return vectors.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _join(self, contexts: Tensor) -> Tensor:
        """From [B,heads,Q,d] to [B,Q,H]."""
        return self.W_o(contexts.transpose(1, 2).flatten(2))
