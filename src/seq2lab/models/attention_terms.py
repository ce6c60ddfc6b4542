"""Terms of the loss that shape the attention weights, whichever attention made them."""

import torch
from torch import Tensor, nn

from seq2lab.models.seq2seq import ForwardPass


class AttentionTerms(nn.Module):
    """The settings `loss.coverage` and `loss.doubly_stochastic`: each is the factor λ of its term."""

    def __init__(self, coverage: float, doubly_stochastic: float) -> None:
        super().__init__()
        self.coverage, self.doubly_stochastic = coverage, doubly_stochastic

    def loss_terms(self, batch: ForwardPass) -> dict[str, Tensor]:
        assert batch.weights is not None
        weights, terms = batch.weights.float() * batch.target_mask[..., None], {}
        if self.coverage:
            terms["coverage"] = self.coverage * repeated_attention(weights)
        if self.doubly_stochastic:
            terms["doubly_stochastic"] = self.doubly_stochastic * uneven_attention(
                weights, batch.encoded.mask
            )
        return terms


def repeated_attention(weights: Tensor) -> Tensor:
    """Σ_j min(weights_tj, coverage_tj), as [B,T]: the cost of looking at a position again (See et al. 2017).

    coverage_tj sums the `weights` [B,T,S] of the steps before t.
    """
    coverage = nn.functional.pad(weights[:, :-1], (0, 0, 1, 0)).cumsum(1)
    return torch.minimum(weights, coverage).sum(-1)


def uneven_attention(weights: Tensor, mask: Tensor) -> Tensor:
    """Σ_j (1 - Σ_t weights_tj)², as [B]: it asks that every real position be looked at (Xu et al. 2015)."""
    return ((1 - weights.sum(1)) ** 2 * mask).sum(-1)
