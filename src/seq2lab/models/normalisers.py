"""Normalisers turn scores z into weights p over the last axis. A masked position has the score -inf."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register

LONGEST_SORTED = 512  # on a CPU, longer rows such as a vocabulary are sorted only in part


@register("normaliser", "softmax")
class Softmax(nn.Module):
    """p_j = exp(z_j - τ), where the threshold τ makes the weights sum to 1."""

    def forward(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)


@register("normaliser", "sparsemax")
class Sparsemax(nn.Module):
    """p_j = max(z_j - τ, 0), so low scores get exactly no weight (Martins and Astudillo 2016)."""

    def forward(self, scores: Tensor) -> Tensor:
        z, ranked, k = _rank(scores)
        thresholds = (ranked.cumsum(-1) - 1) / k
        return (z - _true_threshold(thresholds, ranked)).relu().to(scores.dtype)


@register("normaliser", "entmax15")
class Entmax15(nn.Module):
    """p_j = max(z_j / 2 - τ, 0)², which lies between softmax and sparsemax (Peters et al. 2019)."""

    def forward(self, scores: Tensor) -> Tensor:
        z, ranked, k = _rank(scores / 2)
        mean = ranked.cumsum(-1) / k
        variance = ranked.square().cumsum(-1) / k - mean.square()
        thresholds = mean - (1 / k - variance).clamp(min=1e-12).sqrt()
        return (z - _true_threshold(thresholds, ranked)).relu().square().to(scores.dtype)


def _rank(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The scores less their greatest; the same from the greatest down; and their ranks k = 1, 2, ...

    No weight exceeds 1, so a score that is 1 below the greatest gets none, however low it is.
    """
    z = scores.to(torch.promote_types(scores.dtype, torch.float32))
    z = (z - z.detach().amax(-1, keepdim=True)).clamp(min=-2)
    ranked = candidates(z, margin=1)
    return z, ranked, torch.arange(1, ranked.shape[-1] + 1, device=z.device, dtype=z.dtype)


def candidates(scores: Tensor, margin: float) -> Tensor:
    """The scores from the greatest down; at least those that are within `margin` of it."""
    count = scores.shape[-1]
    if scores.is_cpu and count > LONGEST_SORTED:
        count = max(
            1, int((scores > scores.detach().amax(-1, keepdim=True) - margin).count_nonzero(-1).max())
        )
    return scores.topk(count).values


def _true_threshold(thresholds: Tensor, ranked: Tensor) -> Tensor:
    """The k-th of `thresholds` is τ if just k scores get weight. The true one is the last below its score."""
    return thresholds.gather(-1, (thresholds < ranked).sum(-1, keepdim=True).clamp(min=1) - 1)


class Normalising(nn.Module):
    """The base of every attention: the one place where scores become weights, and weights are replaced."""

    reads_source = False  # true of the decoder's attention to the source; the builder sets it
    intervention: Callable[[Tensor, Tensor], Tensor] | None = None  # see interventions.py

    def __init__(self) -> None:
        super().__init__()
        self.normaliser: nn.Module = Softmax()

    def normalise(self, scores: Tensor, allowed: Tensor, factor: Tensor | None = None) -> Tensor:
        """Weights for `scores` [B,Q,S] or [B,heads,Q,S], times any `factor`. They are 0 unless `allowed`."""
        weights = self.normaliser(torch.where(allowed, scores, -torch.inf))
        weights = weights if factor is None else weights * factor
        return weights if self.intervention is None else self.intervention(weights, allowed)

    @property
    def is_plain(self) -> bool:
        """Whether the weights are simply a softmax, so that a fused kernel may compute them."""
        return self.intervention is None and type(self.normaliser) is Softmax
