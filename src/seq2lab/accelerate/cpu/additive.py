"""The scores of concat and coverage attention on a CPU, without keeping their hidden layer.

The backward pass computes that again, so memory grows with T × S and not with T × S × D.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from seq2lab.accelerate.agreement import Draw, FastPath, is_stock, is_watched, small_linear
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.gradients import refuse_second_order
from seq2lab.core import fast_paths
from seq2lab.models.attention import Attention, ConcatAttention, Memory
from seq2lab.models.coverage import CoverageAttention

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
        to_query, to_keys = torch.empty_like(query), torch.empty_like(keys)
        to_v = v.new_empty(len(keys), len(v))
        tensors = query, keys, v, gradient.contiguous(), to_query, to_keys, to_v
        kernels.call("additive_backward", *tensors, *gradient.shape, len(v))
        return to_query, to_keys, to_v.sum(0)


def _probe_concat(real: ConcatAttention, small: ConcatAttention, draw: Draw) -> list[Tensor]:
    small.W, small.v = small_linear(real.W, 6, 9), small_linear(real.v, 9, 1)
    return [small.score(draw(2, 3, 6), draw(2, 5, 9))]


ADDITIVE = FastPath("additive", ConcatAttention, FastConcatAttention, ("score",), ("W", "v"), _probe_concat)


class FastCoverageAttention(CoverageAttention):
    """Coverage attention whose scores in a search come from a kernel, without each hypothesis's own keys."""

    def attend(self, query: Tensor, memory: Memory, carry: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        # The kernel does the work of `concat` too, which has its fast class only if it is unedited.
        if torch.is_grad_enabled() or carry is None or not isinstance(self.concat, FastConcatAttention):
            return super().attend(query, memory, carry)
        if is_watched(self.concat) or not is_stock(self.concat.v, nn.Linear):
            return super().attend(query, memory, carry)
        projected, v = self.concat.W(query), self.concat.v.weight[0]
        shape = sentences, _, positions = *query.shape[:2], memory.mask.shape[1]
        inputs = projected, memory.keys, carry.reshape(shape), self.w, v
        fits = (
            memory.keys.shape == (sentences, positions, len(v))
            and projected.shape[2:] == self.w.shape == v.shape
            and (len(memory.mask), memory.mask.dtype) == (sentences, torch.bool)
        )
        if not (fits and kernels.can_handle(*inputs)):
            return super().attend(query, memory, carry)
        scores = projected.new_empty(shape)
        dense = [each.contiguous() for each in (*inputs, memory.mask)]
        kernels.call("coverage_scores", *dense, scores, *shape, len(v))
        own_mask = memory.mask.repeat_interleave(shape[1], 0)[:, None]
        weights = self.concat.normalise(scores.view(own_mask.shape), own_mask).view(shape)
        return weights @ memory.states, weights, carry + weights.flatten(0, 1)


@torch.no_grad()
def _probe_search(real: CoverageAttention, small: CoverageAttention, draw: Draw) -> list[Tensor]:
    attend = type(real.concat).attend
    if attend is not Attention.attend or not fast_paths.can_be_probed(attend, _NAMES):
        raise TypeError("concat's weights are not simply its normalised scores")
    small.concat = FastConcatAttention(query_size=6, state_size=7, hidden_size=9)
    small.w = nn.Parameter(torch.randn(9))
    mask = torch.arange(5) < torch.tensor([[5], [3]])
    memory = Memory(torch.randn(2, 5, 7), torch.randn(2, 5, 9), mask, torch.randn(2, 7))
    return list(small.attend(torch.randn(2, 3, 6), memory, 3 * torch.rand(6, 5)))


_NAMES = (
    *("Memory", "states", "keys", "mask", "summary", "concat", "score", "w"),
    *("shape", "unflatten", "view_as", "expand_as", "addcmul", "normalise"),
)
COVERAGE = FastPath("coverage", CoverageAttention, FastCoverageAttention, ("attend",), _NAMES, _probe_search)
