"""Multi-head attention for a search on a CPU, which never copies a key or a value.

The plain code copies each hypothesis's whole past twice at every step, to reorder and to extend it. Here
each step's keys and values stay where they were computed, and a hypothesis lists the rows of its ancestors.
"""

from array import array
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import Draw, FastPath, is_softmax, require_smooth_softmax
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.sdpa import NAMES, FusedMultiheadAttention, is_usual
from seq2lab.core import fast_paths
from seq2lab.models.multihead import Heads, MultiheadAttention

MOST_QUERIES = 48  # of one row; with more, torch's matrix products are faster
MOST_SCORES = 2**15  # of one query in all heads; the kernel keeps them on the stack


@dataclass(frozen=True)
class Pieces:
    """Stands in for `Heads`. Row n's sequence is row `places[n, i]` of each piece i, one after another."""

    pieces: tuple[tuple[Tensor, Tensor], ...]  # keys and values, each [·,T,H], contiguous and in float32
    places: Tensor  # [N,pieces]
    length: int
    heads: int

    @classmethod
    def of(cls, keys: Tensor, values: Tensor, heads: int) -> "Pieces":
        return cls(((keys, values),), torch.arange(len(keys))[:, None], keys.shape[1], heads)

    @property
    def size(self) -> int:
        return self.pieces[0][0].shape[2]

    def select(self, rows: Tensor) -> "Pieces":
        return Pieces(self.pieces, self.places.index_select(0, rows), self.length, self.heads)

    def extended(self, more: "Pieces | Heads") -> "Pieces | Heads":
        if not (isinstance(more, Pieces) and more.size == self.size):
            return Heads(self.keys, self.values).extended(Heads(more.keys, more.values))
        places = torch.cat([self.places, more.places], 1)
        return Pieces(self.pieces + more.pieces, places, self.length + more.length, self.heads)

    def described(self, allowed: Tensor, count: int, bias: Tensor | None = None) -> "array[int]":
        """The kernel's `Seen`, for `count` queries in each row. It holds addresses, so use it at once."""
        rows, pieces = self.places.shape
        down, _, across, along = allowed.expand(rows, 1, count, self.length).stride()
        facts = [rows, self.heads, count, self.length, allowed.data_ptr(), down, across, along]
        facts += 0 if bias is None else bias.data_ptr(), self.places.data_ptr(), pieces
        for keys, values in self.pieces:
            facts += keys.data_ptr(), values.data_ptr(), keys.shape[1]
        return array("q", facts)

    def attend(self, queries: Tensor, allowed: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Contexts [N,Q,H] and weights [N,heads,Q,S]. A `bias` [1,heads,Q,S] adds to the scaled scores."""
        rows, count, size = queries.shape
        bias = None if bias is None else bias.expand(1, self.heads, count, self.length).float().contiguous()
        contexts, weights = torch.empty_like(queries), queries.new_empty(rows, self.heads, count, self.length)
        kernels.call("multihead", queries, self.described(allowed, count, bias), contexts, weights, size)
        return contexts, weights

    @cached_property
    def keys(self) -> Tensor:
        return self._gathered(0)

    @cached_property
    def values(self) -> Tensor:
        return self._gathered(1)

    def _gathered(self, which: int) -> Tensor:
        parts = [piece[which][rows] for piece, rows in zip(self.pieces, self.places.T, strict=True)]
        return torch.cat(parts, 1).unflatten(-1, (self.heads, -1)).transpose(1, 2)


class FastMultiheadAttention(FusedMultiheadAttention):
    """Multi-head attention whose steps, without a gradient, run in a C kernel."""

    def remember(self, states: Tensor) -> Any:
        is_search = is_plain_inference() and is_usual(self)
        if not (is_search and kernels.can_handle(self.W_k.weight, self.W_v.weight)):
            return super().remember(states)
        return Pieces.of(self.W_k(states).contiguous(), self.W_v(states).contiguous(), self.heads)

    def attend(self, query: Tensor, seen: Any, allowed: Tensor) -> tuple[Tensor, Tensor]:
        if not (suits_the_kernel(query, seen, allowed) and is_softmax(self)):
            return super().attend(query, seen, allowed)
        contexts, weights = seen.attend(self.W_q(query).contiguous(), allowed)
        return self.W_o(contexts), weights

    def forward(
        self, query: Tensor, seen: Any, allowed: Tensor, need_weights: bool = True
    ) -> tuple[Tensor, Tensor | None]:
        return super().forward(query, seen, allowed, need_weights or suits_the_kernel(query, seen, allowed))


def suits_the_kernel(query: Tensor, seen: Any, allowed: Tensor) -> bool:
    """Whether the kernel can let `query` [B,Q,H] attend to `seen`."""
    return (
        isinstance(seen, Pieces)
        and is_plain_inference()
        and kernels.can_handle(query)
        and query.shape[::2] == (len(seen.places), seen.size)
        and query.shape[1] <= MOST_QUERIES
        and 0 < seen.length * seen.heads <= MOST_SCORES
        and allowed.dtype is torch.bool
        and allowed.shape[-3:-2] in ((), (1,))  # the same for all heads
    )


def is_plain_inference() -> bool:
    """Without a gradient, and without autocast."""
    return not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))


def _serves(attention: MultiheadAttention) -> bool:
    """The kernel takes eight numbers of a head at a time."""
    sizes = {getattr(getattr(attention, f"W_{letter}", None), "out_features", 1) for letter in "qkv"}
    return len(sizes) == 1 and sizes.pop() % (8 * attention.heads) == 0 and is_softmax(attention)


@torch.no_grad()
def _probe(real: MultiheadAttention, small: MultiheadAttention, draw: Draw) -> list[Tensor]:
    """A few steps of a search. The linear layers are called as they are, and need no check."""
    if not all(fast_paths.can_be_probed(each, _NAMES) for each in (Heads.select, Heads.extended)):
        raise TypeError("the past is not simply kept")
    require_smooth_softmax(real)
    small.heads = 2
    small.W_q, small.W_k, small.W_v, small.W_o = (nn.Linear(16, 16) for _ in range(4))
    seen, outputs = small.remember(torch.randn(3, 5, 16)), []
    for length in (6, 7):
        query = 3 * torch.randn(3, 2, 16)
        allowed = torch.rand(3, 1, 2, length) < torch.linspace(1, 0.5, length)
        seen = seen.select(torch.tensor([2, 0, 0])).extended(small.remember(query[:, :1]))
        outputs += [*small.attend(query, seen, allowed), small(query, seen, allowed, False)[0]]
    return outputs


_NAMES: tuple[Any, ...] = (
    *NAMES,
    *("Heads", "heads", "W_k", "W_v", "W_o", "contiguous", "index_select", "unflatten", "transpose"),
)
_EQUATIONS = "remember", "attend", "forward", "_split", "_join"
MULTIHEAD = FastPath(
    "multihead", MultiheadAttention, FastMultiheadAttention, _EQUATIONS, _NAMES, _probe, _serves
)
