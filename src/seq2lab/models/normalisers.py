"""Normalisers turn scores z into weights p over the last axis. A masked position has the score -inf."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register

FIRST_RANKED = 48


@register("normaliser", "softmax")
class Softmax(nn.Module):
    """p_j = exp(z_j - τ), where the threshold τ makes the weights sum to 1."""

    def forward(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)


@register("normaliser", "sparsemax")
class Sparsemax(nn.Module):
    """p_j = max(z_j - τ, 0), so low scores get exactly no weight (Martins and Astudillo 2016)."""

    def forward(self, scores: Tensor) -> Tensor:
        z = _lowered(scores)
        return (z - threshold(z, self.thresholds)).relu().to(scores.dtype)

    @staticmethod
    def thresholds(ranked: Tensor, k: Tensor) -> Tensor:
        return (ranked.cumsum(-1) - 1) / k


@register("normaliser", "entmax15")
class Entmax15(nn.Module):
    """p_j = max(z_j / 2 - τ, 0)², which lies between softmax and sparsemax (Peters et al. 2019)."""

    def forward(self, scores: Tensor) -> Tensor:
        z = _lowered(scores) / 2
        return (z - threshold(z, self.thresholds)).relu().square().to(scores.dtype)

    @staticmethod
    def thresholds(ranked: Tensor, k: Tensor) -> Tensor:
        mean = ranked.cumsum(-1) / k
        variance = ranked.square().cumsum(-1) / k - mean.square()
        return mean - (1 / k - variance).clamp(min=1e-12).sqrt()


def threshold(z: Tensor, thresholds: Callable[[Tensor, Tensor], Tensor], first: int = FIRST_RANKED) -> Tensor:
    """τ for each row of `z`. `thresholds(ranked, k)` says what τ would be if just the k greatest got weight.

    The true one is the last that lies below its score. A CPU ranks only the `first` scores of a long row,
    and more where all of those get weight.
    """
    in_part = z.is_cpu and z.shape[-1] > 8 * first
    ranked = z.topk(first if in_part else z.shape[-1]).values
    greatest = ranked[..., :1].detach()
    ranked = (ranked - greatest).clamp(min=-2)  # no weight exceeds 1, so such scores get none in any case
    choices = thresholds(ranked, torch.arange(1, ranked.shape[-1] + 1, device=z.device))
    count = (choices < ranked).sum(-1, keepdim=True)
    found = greatest + choices.gather(-1, count.clamp(min=1) - 1)
    if in_part and (full := count[..., 0] == first).any():
        found[full] = threshold(z[full], thresholds, 4 * first)
    return found


def _lowered(scores: Tensor) -> Tensor:
    """The scores less their greatest, in at least float32."""
    z = scores.to(torch.promote_types(scores.dtype, torch.float32))
    return z - z.detach().amax(-1, keepdim=True)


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
