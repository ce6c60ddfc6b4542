"""The pointer-generator's output layer: write a token of the vocabulary, or copy one from the source."""

import torch
from torch import Tensor, nn

from seq2lab.models.embedding import Embedding
from seq2lab.models.output import OutputLayer, SoftmaxOutput
from seq2lab.registry import register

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
        generated, copied = self.mixture(features, weights)
        return generated.scatter_add(-1, source[:, None].expand_as(copied), copied).clamp(min=TINY).log()

    def mixture(self, features: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """The probability of generating each token [B,Q,V], and of copying each position [B,Q,S]."""
        assert weights is not None
        vocabulary = self.vocabulary(features).exp()
        logit, weights = self.gate(features).to(vocabulary.dtype), weights.to(vocabulary.dtype)
        weights = weights / weights.sum(-1, keepdim=True)  # those of local attention sum to less than 1
        return torch.sigmoid(logit) * vocabulary, torch.sigmoid(-logit) * weights

    def copied_share(self, features: Tensor, weights: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """For each token of `target` [B,T], the share of its probability that comes from copying."""
        generated, copied = self.mixture(features, weights)
        by_copying = (copied * (source[:, None] == target[..., None])).sum(-1)
        return by_copying / (by_copying + generated.gather(-1, target[..., None])[..., 0]).clamp(min=TINY)

    def init_bias_from_counts(self, counts: Tensor) -> None:
        self.vocabulary.init_bias_from_counts(counts)
