"""The output layer: from a decoder's features to a distribution over the vocabulary, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.data.tokenizer import PAD
from seq2lab.models.embedding import Embedding


class OutputLayer(nn.Module):
    """p = softmax(W f + b). If `tied`, W is the table of target embeddings (Press and Wolf 2017)."""

    def __init__(self, feature_size: int, embedding: Embedding, tied: bool) -> None:
        super().__init__()
        size = embedding.embedding_dim if tied else feature_size
        self.resize = nn.Linear(feature_size, size, bias=False) if size != feature_size else nn.Identity()
        self.project = nn.Linear(size, embedding.num_embeddings)
        if tied:
            self.project.weight = embedding.weight

    @torch.no_grad()
    def expect(self, counts: Tensor) -> None:
        """Start from the tokens' frequencies, which W then need not learn (Meister et al. 2023)."""
        smoothed = counts + 0.5
        self.project.bias.copy_((smoothed / smoothed.sum()).log())

    def forward(self, features: Tensor) -> Tensor:
        """Log-probabilities [...,V] of `features` [...,H], in at least float32 under any precision."""
        logits = self.project(self.resize(features))
        return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))

    def loss(self, features: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        """Sums over the real `labels` [M], given `features` [M,H]: the smoothed loss, and -log p[label]."""
        log_probs = self(features)
        surprise = functional.nll_loss(log_probs, labels, ignore_index=PAD, reduction="sum")
        uniform = -(log_probs.mean(-1) * (labels != PAD)).sum()
        return (1 - smoothing) * surprise + smoothing * uniform, surprise.detach()
