"""A pretrained model's attention and output: in the C kernels for a search on a CPU, else in torch's own."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.accelerate.agreement import Draw, FastPath, is_softmax, is_watched, require_smooth_softmax
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.multihead import MOST_QUERIES, Pieces, is_plain_inference, suits_the_kernel
from seq2lab.accelerate.cpu.products import precision_of, working_copy
from seq2lab.accelerate.linear import LINEAR, FastLinear
from seq2lab.data.tokenizer import PAD
from seq2lab.models.encoders import Encoded, Encoder
from seq2lab.models.interventions import attentions
from seq2lab.models.pretrained_parts import PretrainedAttention, PretrainedOutput, PretrainedTextEncoder

TOKENS = 1024  # that the encoder reads at a time


class FastPretrainedAttention(PretrainedAttention):
    def remember(self, keys: Tensor, values: Tensor) -> Any:
        is_search = is_plain_inference() and is_softmax(self) and not is_watched(self)
        if not (is_search and kernels.can_handle(keys, values) and keys.shape[3] % 8 == 0):
            return super().remember(keys, values)
        return Pieces.of(_joined(keys), _joined(values), keys.shape[1])

    def forward(
        self,
        queries: Tensor,
        seen: Any,
        allowed: Tensor,
        scale: float,
        bias: Tensor | None,
        dropout: float,
        need_weights: bool,
    ) -> tuple[Tensor, Tensor | None]:
        is_usual = is_softmax(self) and not is_watched(self) and not dropout
        if is_usual and suits_the_kernel(joined := _joined(queries), seen, allowed):
            factor = scale * queries.shape[3] ** 0.5  # the kernel divides by √d
            contexts, weights = seen.attend(joined * factor, allowed, bias)
            return contexts.unflatten(-1, (seen.heads, -1)), weights
        if need_weights or not is_softmax(self):
            return super().forward(queries, seen, allowed, scale, bias, dropout, need_weights)
        mask = allowed if bias is None else torch.where(allowed, bias, -torch.inf).to(queries.dtype)
        contexts = functional.scaled_dot_product_attention(
            queries, seen.keys, seen.values, mask, dropout, scale=scale
        )
        return contexts.transpose(1, 2), None


class FastPretrainedOutput(PretrainedOutput):
    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not kernels.can_handle(features):
            return super().forward(features, weights, source)
        logits = self.logits(features).contiguous()
        kernels.call("log_softmax", logits, logits[..., 0].numel(), logits.shape[-1])
        return logits


class UnpaddedEncoder(Encoder):
    """Encodes a few sentences at a time. In a batch that is sorted by length, they need little padding.

    Rounded products would magnify what padding does to the last bits of torch's attention. So with those, a
    sentence that is too long for the attention's kernel is read only with others of its length.
    """

    def forward(self, source: Tensor) -> Encoded:
        is_unseen = all(each.is_plain for *_, each in attentions(self)) and not is_watched(*self.modules())
        if not (source.is_cpu and is_plain_inference() and is_unseen):
            return super().forward(source)
        mask, parts = source != PAD, []
        lengths = mask.sum(1).clamp(min=source.shape[1] if precision_of(self) == "float32" else MOST_QUERIES)
        groups = source.split(lengths.unique_consecutive(return_counts=True)[1].tolist())
        for rows in (rows for group in groups for rows in group.split(max(1, TOKENS // source.shape[1]))):
            width = int((rows != PAD).nonzero()[:, 1].max()) + 1
            states, _, summary = super().forward(rows[:, :width])
            parts.append((functional.pad(states, (0, 0, 0, source.shape[1] - width)), summary))
        states, summary = map(torch.cat, zip(*parts, strict=True))
        return Encoded(states, mask, summary)


class SearchLinear(FastLinear):
    """Training calls each of these large layers once, which does not repay laying out its weight."""

    def forward(self, inputs: Tensor) -> Tensor:
        is_plain = torch.is_grad_enabled() and working_copy(self.weight[0]).dtype is self.weight.dtype
        return nn.Linear.forward(self, inputs) if is_plain else super().forward(inputs)


SEARCH_LINEAR = replace(LINEAR, fast=SearchLinear)


def _joined(heads: Tensor) -> Tensor:
    """[B,heads,S,d] as [B,S,H]."""
    return heads.transpose(1, 2).flatten(2).contiguous()


def _probe(real: PretrainedAttention, small: PretrainedAttention, draw: Draw) -> list[Tensor]:
    require_smooth_softmax(real)
    queries, keys, values, bias = draw(3, 2, 4, 8), draw(3, 2, 5, 8), draw(3, 2, 5, 8), draw(1, 2, 4, 5)
    allowed = torch.rand(3, 1, 4, 5) < torch.linspace(1, 0.5, 5)
    with torch.no_grad():
        searched = small(queries, small.remember(keys, values), allowed, 0.7, bias, 0.0, True)
    return [*searched, small(queries, small.remember(keys, values), allowed, 0.7, bias, 0.0, False)[0]]


_NAMES = "Heads", "contiguous", "keys", "values", "normalise", "dropout", "transpose"
PRETRAINED = [
    FastPath(
        "multihead", PretrainedAttention, FastPretrainedAttention, ("remember", "forward"), _NAMES, _probe
    ),
    FastPath("loss", PretrainedOutput, FastPretrainedOutput, ("forward",), ("logits",)),
    FastPath("encoder", PretrainedTextEncoder, UnpaddedEncoder),
]
