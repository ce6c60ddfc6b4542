"""What seq2lab puts in the place of a pretrained model's attention function and of its last step."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.models.multihead import Heads
from seq2lab.models.normalisers import Normalising
from seq2lab.models.output import OutputLayer


class PretrainedAttention(Normalising):
    """weights = normalise(scale · q kᵀ + bias). The projections around it are transformers' own."""

    def __init__(self, reads_source: bool = False) -> None:
        super().__init__()
        self.reads_source = reads_source

    def remember(self, keys: Tensor, values: Tensor) -> Heads:
        return Heads(keys.contiguous(), values.contiguous())

    def forward(
        self,
        queries: Tensor,
        seen: Heads,
        allowed: Tensor,
        scale: float,
        bias: Tensor | None,
        dropout: float,
        need_weights: bool,
    ) -> tuple[Tensor, Tensor | None]:
        """For `queries` [B,heads,Q,d]: the contexts [B,Q,heads,d], and the weights [B,heads,Q,S]."""
        scores = queries @ seen.keys.mT * scale
        weights = self.normalise(scores if bias is None else scores + bias, allowed)
        return (functional.dropout(weights, dropout) @ seen.values).transpose(1, 2), weights


class PretrainedOutput(OutputLayer):
    """p = softmax(W (scale · f) + b), in the order of seq2lab's ids. `foreign` has the model's for each."""

    bias: Tensor | None
    moved: Tensor

    def __init__(self, project: nn.Module, scale: float, bias: Tensor | None, foreign: Sequence[int]) -> None:
        super().__init__()
        self.project, self.scale = project, scale
        self.register_buffer("bias", bias, persistent=False)
        moved = [pair for pair in enumerate(foreign) if pair[0] != pair[1]]
        self.register_buffer("moved", torch.tensor(moved, dtype=torch.long).view(-1, 2).T, persistent=False)

    def logits(self, features: Tensor) -> Tensor:
        """In at least float32, under any precision."""
        logits = self.project(features * self.scale)
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        if self.bias is not None:
            logits += self.bias
        logits[..., self.moved[0]] = logits[..., self.moved[1]]
        return logits

    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        return self.logits(features).log_softmax(-1)
