"""A gate on the context, for any attention of a recurrent decoder."""

import torch
from torch import Tensor, nn

from seq2lab.models.attention import Attention, Memory
from seq2lab.models.encoders import Encoded


class GatedAttention(Attention):
    """c = sigmoid(wᵀq) Σ_j weights_j h_j (Xu et al. 2015), so a word such as "a" can ignore the source."""

    def __init__(self, ungated: Attention, query_size: int) -> None:
        super().__init__()
        self.ungated = ungated
        self.w = nn.Linear(query_size, 1)

    def remember(self, encoded: Encoded) -> Memory:
        return self.ungated.remember(encoded)

    def start(self, memory: Memory) -> Tensor | None:
        return self.ungated.start(memory)

    def attend(
        self, query: Tensor, memory: Memory, carry: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        context, weights, carry = self.ungated(query, memory, carry)
        return torch.sigmoid(self.w(query)) * context, weights, carry
