"""The concat score on a CPU, with its gradient written out.

It uses tanh x = 2 σ(2x) - 1, as torch's sigmoid is several times as fast as its tanh. For long sentences it
computes the hidden layer again in the backward pass, so memory grows with T × S and not with T × S × D.
"""

from typing import Any

import torch
from torch import Tensor

from seq2lab.models.attention import ConcatAttention

LONGEST_KEPT = 32  # source positions up to which keeping the hidden layer is cheaper than computing it twice
SLICE = 2**19  # elements of the hidden layer at a time, which then stay in the processor's cache


class FastConcatAttention(ConcatAttention):
    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        if not query.is_cpu:
            return super().score(query, keys)
        return _Score.apply(self.W(query), keys, self.v.weight[0])


def _hidden(query: Tensor, keys: Tensor) -> Tensor:
    """σ(2 (q + k)) for `query` [B,Q,D] and `keys` [B,S,D], giving [B,Q,S,D]."""
    return torch.add(2 * query[:, :, None], keys[:, None], alpha=2).sigmoid_()


class _Score(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, v: Tensor) -> Tensor:
        if keys.shape[1] <= LONGEST_KEPT and query.shape[1] == 1:
            hidden = _hidden(query, keys)
            ctx.save_for_backward(query, keys, v, hidden)
            sums = hidden @ v
        else:
            ctx.save_for_backward(query, keys, v, None)
            rows = max(1, SLICE // (query.shape[1] * keys[0].numel()))
            parts = zip(query.split(rows), keys.split(rows), strict=True)
            sums = torch.cat([_hidden(*part) @ v for part in parts])
        return 2 * sums - v.sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, keys, v, hidden = ctx.saved_tensors
        hidden = _hidden(query, keys) if hidden is None else hidden
        to_v = 2 * (gradient.flatten() @ hidden.flatten(0, 2)) - gradient.sum()
        to_sum = gradient[..., None] * (4 * v)
        torch.ops.aten.sigmoid_backward(to_sum, hidden, grad_input=to_sum)
        return to_sum.sum(2), to_sum[:, 0] if query.shape[1] == 1 else to_sum.sum(1), to_v
