"""The output layer: from a decoder's features to a distribution over the vocabulary, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.core.registry import register
from seq2lab.data.tokenizer import PAD
from seq2lab.models.embedding import Embedding


class OutputLayer(nn.Module):
    """The base class of output layers. A subclass writes `forward`.

    A constructor may ask for the keywords `feature_size`, `vocab_size`, `embedding` (the target's) and
    `tie_embeddings`; its other keywords are settings.
    """

    copies = False  # whether it writes the source's tokens, and so needs attention and one vocabulary
    is_sparse = False  # whether it gives tokens no probability, so that its loss is no log-likelihood

    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        """Log-probabilities [B,Q,V], from `features` [B,Q,H], attention `weights` [B,Q,S] and `source` [B,S].

        Q counts a sentence's target positions in training, and its hypotheses in a search.
        """
        raise NotImplementedError

    def loss(
        self, features: Tensor, weights: Tensor | None, source: Tensor, target: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        """Sums over the real tokens of `target` [B,T]: the label-smoothed loss, and -log p[token]."""
        log_probs, labels = self(features, weights, source).flatten(0, 1), target.flatten()
        nll = functional.nll_loss(log_probs, labels, ignore_index=PAD, reduction="sum")
        uniform = -(log_probs.mean(-1) * (labels != PAD)).sum()
        return (1 - smoothing) * nll + smoothing * uniform, nll.detach()

    def paired_loss(
        self,
        features: Tensor,
        weights: Tensor | None,
        source: Tensor,
        target: Tensor,
        smoothing: float,
        alpha: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """R-Drop (Liang et al. 2021): the batch's halves are the same pairs under two dropout masks.

        To `loss` it adds α · (KL(p‖q) + KL(q‖p)) / 2 for each token. That term is also the third result.
        """
        total, nll = self.loss(features, weights, source, target, smoothing)
        log_p, log_q = self(features, weights, source).chunk(2)
        divergence = ((log_p.exp() - log_q.exp()) * (log_p - log_q)).sum(-1) / 2
        term = alpha * (divergence * (target.chunk(2)[0] != PAD)).sum()
        return total + term, nll, term.detach()

    def init_bias_from_counts(self, counts: Tensor) -> None:
        """Called before training, with each token's count [V] in the training targets."""


class Emitted(OutputLayer):
    """For a decoder that has its output layer inside, and whose features are the log-probabilities."""

    def forward(self, features: Tensor, weights: Tensor | None, source: Tensor) -> Tensor:
        return features


@register("output", "softmax")
class SoftmaxOutput(OutputLayer):
    """p = softmax(W f + b). With `tie_embeddings`, W is the target embeddings (Press and Wolf 2017)."""

    def __init__(self, *, feature_size: int, embedding: Embedding, tie_embeddings: bool) -> None:
        super().__init__()
        size = embedding.embedding_dim if tie_embeddings else feature_size
        self.resize = nn.Linear(feature_size, size, bias=False) if size != feature_size else nn.Identity()
        self.project = nn.Linear(size, embedding.num_embeddings)
        if tie_embeddings:
            self.project.weight = embedding.weight

    def forward(
        self, features: Tensor, weights: Tensor | None = None, source: Tensor | None = None
    ) -> Tensor:
        """In at least float32, under any precision."""
        logits = self.project(self.resize(features))
        return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))

    @torch.no_grad()
    def init_bias_from_counts(self, counts: Tensor) -> None:
        """Start from the tokens' frequencies, which W then need not learn (Meister et al. 2023)."""
        smoothed = counts + 0.5
        self.project.bias.copy_((smoothed / smoothed.sum()).log())
