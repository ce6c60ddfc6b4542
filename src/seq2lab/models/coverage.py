"""Coverage: an attention that knows where it has already looked."""

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.models.attention import Attention, ConcatAttention, Memory
from seq2lab.settings import Width


@register("attention", "coverage")
class CoverageAttention(Attention):
    """score = vᵀ tanh(W q + U h_j + w · coverage_j), where coverage_j sums the earlier steps' weights at j.

    The idea is from Tu et al. 2016, and this form from See et al. 2017, without their extra loss.
    """

    def __init__(self, *, query_size: int, state_size: int, hidden_size: Width) -> None:
        super().__init__()
        # A part rather than a parent class, so that it gets concat's fast path.
        self.concat = ConcatAttention(query_size=query_size, state_size=state_size, hidden_size=hidden_size)
        self.w = nn.Parameter(torch.empty(hidden_size).uniform_(-1, 1))  # as a linear layer with one input

    def keys(self, states: Tensor) -> Tensor:
        return self.concat.keys(states)

    def start(self, memory: Memory) -> Tensor:
        return memory.summary.new_zeros(memory.mask.shape)

    def attend(self, query: Tensor, memory: Memory, carry: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        assert carry is not None
        coverage = carry.unflatten(0, query.shape[:2])  # [B,Q,S]
        # Each hypothesis has keys of its own, [B,Q,S,Dk], so concat sees B·Q sentences with one query each.
        keys = torch.addcmul(memory.keys[:, None], coverage[..., None], self.w).flatten(0, 1)
        mask = memory.mask[:, None].expand_as(coverage).flatten(0, 1)
        # It gets states of no width, and so gives only weights: the real ones need not be copied Q times.
        own = Memory(keys.detach()[..., :0], keys, mask, memory.summary)
        weights = self.concat(query.flatten(0, 1)[:, None], own, None)[1].view_as(coverage)
        return weights @ memory.states, weights, (coverage + weights).flatten(0, 1)
