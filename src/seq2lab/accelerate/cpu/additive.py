"""The concat score on a CPU, without keeping its hidden layer.

The backward pass computes that again, so memory grows with T × S and not with T × S × D.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from seq2lab.accelerate.agreement import FastPath, is_stock, small_linear
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.gradients import refuse_second_order
from seq2lab.models.attention import ConcatAttention

LONGEST_KEPT = 32  # without the kernels: source positions up to which keeping the hidden layer is cheaper


class FastConcatAttention(ConcatAttention):
    """Concat attention whose score does not keep its hidden layer."""

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        if not is_stock(self.v, nn.Linear):
            return super().score(query, keys)
        return additive_score(self.W(query), keys, self.v.weight[0])


def additive_score(query: Tensor, keys: Tensor, v: Tensor) -> Tensor:
    """vᵀ tanh(q + k) for `query` [B,Q,D] and `keys` [B,S,D], giving [B,Q,S]."""
    fits = query.dim() == keys.dim() == 3 and query.shape[::2] == keys.shape[::2] == (len(keys), len(v))
    if fits and kernels.can_handle(query, keys, v):
        return _Score.apply(query.contiguous(), keys.contiguous(), v.contiguous())
    if query.is_cpu and query.requires_grad and keys.shape[1] > LONGEST_KEPT:
        return checkpoint(_plain, query, keys, v, use_reentrant=False, preserve_rng_state=False)
    return _plain(query, keys, v)


def _plain(query: Tensor, keys: Tensor, v: Tensor) -> Tensor:
    return (query[:, :, None] + keys[:, None]).tanh_() @ v


class _Score(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, keys: Tensor, v: Tensor) -> Tensor:
        ctx.save_for_backward(query, keys, v)
        scores = query.new_empty(*query.shape[:2], keys.shape[1])
        kernels.call("additive_forward", query, keys, v, scores, *scores.shape, len(v))
        return scores

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        refuse_second_order()
        query, keys, v = ctx.saved_tensors
        to_query, to_keys, to_v = (
            torch.empty_like(query),
            torch.empty_like(keys),
            v.new_empty(len(keys), len(v)),
        )
        found = to_query, to_keys, to_v
        kernels.call(
            "additive_backward", query, keys, v, gradient.contiguous(), *found, *gradient.shape, len(v)
        )
        return to_query, to_keys, to_v.sum(0)


def _probe(real: ConcatAttention, small: ConcatAttention, draw: Callable[..., Tensor]) -> list[Tensor]:
    small.W, small.v = small_linear(real.W, 6, 9), small_linear(real.v, 9, 1)
    return [small.score(draw(2, 3, 6), draw(2, 5, 9))]


ADDITIVE = FastPath("additive", ConcatAttention, FastConcatAttention, ("score",), ("W", "v"), _probe)
