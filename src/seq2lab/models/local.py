"""Local attention: predict where to look, and look only around there."""

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.models.attention import GeneralAttention, Memory
from seq2lab.settings import Count, Width


@register("attention", "local")
class LocalAttention(GeneralAttention):
    """local-p of Luong et al. 2015, with the general score.

    The centre is p = length · sigmoid(v_pᵀ tanh(W_p q)). The softmax runs over the positions within
    D = `window` of p, and each weight is then multiplied by exp(-(position - p)² / 2σ²), with σ = D / 2.
    As in the paper, nothing normalises them again, so they sum to less than 1.
    """

    def __init__(
        self,
        *,
        query_size: int,
        state_size: int,
        hidden_size: Width,
        window: Count = 10,
        scaled: bool = False,
    ) -> None:
        super().__init__(query_size=query_size, state_size=state_size, scaled=scaled)
        self.W_p = nn.Linear(query_size, hidden_size, bias=False)
        self.v_p = nn.Linear(hidden_size, 1, bias=False)
        self.window = window

    def attend(self, query: Tensor, memory: Memory, carry: Tensor | None) -> tuple[Tensor, Tensor, None]:
        offsets = self._offsets(query, memory)
        inside = memory.mask[:, None] & (offsets.abs() <= self.window)
        # The window's edges have no gradient, so p learns through this factor alone.
        gaussian = torch.exp(-0.5 * (offsets / (self.window / 2)) ** 2)
        weights = self.normalise(self.score(query, memory.keys), inside, gaussian)
        return weights @ memory.states, weights, None

    def _offsets(self, query: Tensor, memory: Memory) -> Tensor:
        """position - p, as [B,Q,S]."""
        exact = torch.promote_types(query.dtype, torch.float32)  # 16 bits are too coarse for a position
        share = torch.sigmoid(self.v_p(torch.tanh(self.W_p(query))).to(exact))  # [B,Q,1]
        centres = memory.mask.sum(1)[:, None, None] * share
        # Token j fills the stretch from j to j + 1. So no window is empty, and counting from the right, as
        # for a reversed source, would only change the sign of v_p.
        positions = torch.arange(memory.mask.shape[1], device=query.device) + 0.5
        return positions - centres
