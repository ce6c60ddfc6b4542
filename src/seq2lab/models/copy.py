"""The pointer-generator's output layer: write a token of the vocabulary, or copy one from the source."""

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.data.tokenizer import PAD
from seq2lab.models.embedding import Embedding
from seq2lab.models.output import OutputLayer, SoftmaxOutput

TINY = 1e-20  # the least probability, so that no logarithm or gradient is infinite


@register("output", "copy")
class CopyOutput(OutputLayer):
    """See et al. 2017: p(w) = g · p_vocabulary(w) + (1 - g) Σ_{j: x_j = w} weights_j, and g = sigmoid(vᵀf).

    Source and target have one vocabulary, which can spell any word. So, unlike the paper's, it is never
    extended, and the searches need not know of copying.
    """

    copies = True

    def __init__(self, *, feature_size: int, embedding: Embedding, tie_embeddings: bool) -> None:
        super().__init__()
        self.vocabulary = SoftmaxOutput(
            feature_size=feature_size, embedding=embedding, tie_embeddings=tie_embeddings
        )
        self.gate = nn.Linear(feature_size, 1)

    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        log_vocabulary, g, copying = self.parts(features, weights)
        mixed = (g * log_vocabulary.exp()).scatter_add(-1, source[:, None].expand_as(copying), copying)
        return mixed.clamp(min=TINY).log()

    def loss(
        self, features: Tensor, weights: Tensor | None, source: Tensor, target: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        """Label smoothing acts on p_vocabulary alone."""
        real = target != PAD
        nll = -(self(features, weights, source).gather(-1, target[..., None])[..., 0] * real).sum()
        uniform = -(self.vocabulary(features).mean(-1) * real).sum() if smoothing else 0
        return (1 - smoothing) * nll + smoothing * uniform, nll.detach()

    def copied_share(self, features: Tensor, weights: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """For each token of `target` [B,T], the share of its probability that comes from copying."""
        generated, copied = at_target(*self.parts(features, weights), source, target)
        return copied / (generated + copied).clamp(min=TINY)

    def parts(self, features: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """log p_vocabulary [B,Q,V], g [B,Q,1], and (1 - g) · weights [B,Q,S]."""
        assert weights is not None
        log_vocabulary = self.vocabulary(features)
        logit, weights = self.gate(features).to(log_vocabulary.dtype), weights.to(log_vocabulary.dtype)
        weights = weights / weights.sum(-1, keepdim=True)  # those of local attention sum to less than 1
        return log_vocabulary, torch.sigmoid(logit), torch.sigmoid(-logit) * weights

    def init_bias_from_counts(self, counts: Tensor) -> None:
        self.vocabulary.init_bias_from_counts(counts)


def at_target(
    log_vocabulary: Tensor, g: Tensor, copying: Tensor, source: Tensor, target: Tensor
) -> tuple[Tensor, Tensor]:
    """The probability of generating each token of `target` [B,T], and that of copying it."""
    generated = g * log_vocabulary.gather(-1, target[..., None]).exp()
    return generated[..., 0], (copying * (source[:, None] == target[..., None])).sum(-1)
