"""The copy layer, with only the source's or the target's tokens out of the logarithmic domain, not all V."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.accelerate.agreement import Draw, FastPath, is_watched
from seq2lab.data.tokenizer import PAD
from seq2lab.models import copy
from seq2lab.models.embedding import Embedding
from seq2lab.models.output import SoftmaxOutput


class FastCopyOutput(copy.CopyOutput):
    """A copy layer whose loss needs p only at the target, and whose search changes log p in place."""

    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        if torch.is_grad_enabled() or weights is None or not features.is_cpu or is_watched(self.vocabulary):
            return super().forward(features, weights, source)
        log_probs = self.vocabulary(features)
        logit, weights = self.gate(features).to(log_probs.dtype), weights.to(log_probs.dtype)
        copied = torch.sigmoid(-logit) / weights.sum(-1, keepdim=True) * weights
        tokens = source[:, None].expand_as(copied)
        generated = log_probs.add_(functional.logsigmoid(logit)).gather(-1, tokens).exp_()
        # For a moment these entries hold probabilities, which add up where a token comes several times.
        mixed = log_probs.scatter_(-1, tokens, generated).scatter_add_(-1, tokens, copied).gather(-1, tokens)
        return log_probs.scatter_(-1, tokens, mixed.log_()).clamp_(min=math.log(copy.TINY))

    def loss(
        self, features: Tensor, weights: Tensor | None, source: Tensor, target: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        if is_watched(self):
            return super().loss(features, weights, source, target, smoothing)
        log_vocabulary, g, copying = self.parts(features, weights)
        generated, copied = copy.at_target(log_vocabulary, g, copying, source, target)
        real = target != PAD
        nll = -((generated + copied).clamp(min=copy.TINY).log() * real).sum()
        uniform = -(log_vocabulary.mean(-1) * real).sum() if smoothing else 0
        return (1 - smoothing) * nll + smoothing * uniform, nll.detach()


def _probe(real: copy.CopyOutput, small: copy.CopyOutput, draw: Draw) -> list[Tensor]:
    small.vocabulary = SoftmaxOutput(feature_size=6, embedding=Embedding(13, 6, False), tie_embeddings=False)
    small.gate = nn.Linear(6, 1)
    features, attended = draw(2, 13, 6), (torch.rand(2, 13, 9), torch.randint(13, (2, 9)))
    with torch.no_grad():  # the second reaches the least probability
        log_probs = [small(features, *attended), small(40 * features, *attended)]
    return [*log_probs, *small.loss(features, *attended, torch.arange(13).repeat(2, 1), 0.3)]


_NAMES = ("parts", "scatter_add", "expand_as", "gather", "clamp", "TINY", "PAD", "vocabulary", "gate", "to")
COPY = FastPath("copy", copy.CopyOutput, FastCopyOutput, ("forward", "loss", "parts"), _NAMES, _probe)
