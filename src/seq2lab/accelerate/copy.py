"""The copy layer for a search. Only the source's tokens leave the logarithmic domain, not all V."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.accelerate.agreement import FastPath, is_stock
from seq2lab.accelerate.watchers import is_watched
from seq2lab.models import copy
from seq2lab.models.embedding import Embedding
from seq2lab.models.output import SoftmaxOutput


class FastCopyOutput(copy.CopyOutput):
    """A copy layer that, without a gradient, changes the vocabulary's log-probabilities in place."""

    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        if torch.is_grad_enabled() or weights is None or is_watched(self.vocabulary):
            return super().forward(features, weights, source)
        log_probs = self.vocabulary(features)
        logit, weights = self.gate(features).to(log_probs.dtype), weights.to(log_probs.dtype)
        copied = torch.sigmoid(-logit) / weights.sum(-1, keepdim=True) * weights
        tokens = source[:, None].expand_as(copied)
        generated = log_probs.add_(functional.logsigmoid(logit)).gather(-1, tokens).exp_()
        # For a moment these entries hold probabilities, which add up where a token comes several times.
        mixed = log_probs.scatter_(-1, tokens, generated).scatter_add_(-1, tokens, copied).gather(-1, tokens)
        return log_probs.scatter_(-1, tokens, mixed.log_()).clamp_(min=math.log(copy.TINY))


@torch.no_grad()
def _probe(real: copy.CopyOutput, small: copy.CopyOutput, draw: Callable[..., Tensor]) -> list[Tensor]:
    if not is_stock(real.vocabulary, type(real.vocabulary)):
        raise TypeError("a hook may keep the log-probabilities that are changed here")
    small.vocabulary = SoftmaxOutput(feature_size=6, embedding=Embedding(13, 6, False), tie_embeddings=False)
    small.gate = nn.Linear(6, 1)
    inputs = torch.randn(2, 3, 6), torch.rand(2, 3, 9), torch.randint(13, (2, 9))
    return [small(*inputs), small(40 * inputs[0], *inputs[1:])]  # the second reaches the least probability


COPY = FastPath(
    "copy",
    copy.CopyOutput,
    FastCopyOutput,
    ("forward", "parts"),
    ("parts", "scatter_add", "expand_as", "clamp", "TINY", "vocabulary", "gate", "to"),
    _probe,
)
