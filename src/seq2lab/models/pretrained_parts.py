"""The parts of a pretrained network that need no import of transformers. pretrained.py has the rest."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.data.tokenizer import PAD
from seq2lab.errors import UserError
from seq2lab.models.encoders import Encoded, Encoder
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


class Half(nn.Module):
    """An encoder or decoder of transformers', with an attention of ours in each of its attention modules."""

    foreign: Tensor

    def __init__(self, stack: Any, foreign: Sequence[int]) -> None:
        super().__init__()
        self.stack, self.size = stack, stack.config.d_model
        self.register_buffer("foreign", torch.tensor(foreign), persistent=False)
        stack.layerdrop = 0.0  # a layer that is skipped would have no keys and no map
        for name, module in [*stack.named_modules()]:
            if hasattr(module, "is_causal"):
                module.seq2lab = PretrainedAttention(name.endswith(("EncDecAttention", "encoder_attn")))

    def read(self, ids: Tensor, before: int = 0, **inputs: Any) -> Tensor:
        if before + ids.shape[1] > (most := getattr(self.stack.config, "max_position_embeddings", math.inf)):
            raise UserError(f"A text has more than the {most:,} tokens that this model can hold. Shorten it.")
        return self.stack(input_ids=ids, return_dict=True, **inputs).last_hidden_state


class PretrainedTextEncoder(Half, Encoder):
    def forward(self, source: Tensor) -> Encoded:
        mask = source != PAD
        states = self.read(self.foreign[source], attention_mask=mask[:, None, None]) * mask[..., None]
        return Encoded(states, mask, states.sum(1) / mask.sum(1, keepdim=True))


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
