"""An output layer that gives most tokens a probability of exactly 0 (Peters et al. 2019)."""

import torch
from torch import Tensor

from seq2lab.core.registry import register
from seq2lab.data.tokenizer import PAD
from seq2lab.models.normalisers import Entmax15, threshold
from seq2lab.models.output import SoftmaxOutput


@register("output", "entmax15")
class EntmaxOutput(SoftmaxOutput):
    """p = entmax15(z), with z = W f + b."""

    is_sparse = True

    def forward(
        self, features: Tensor, weights: Tensor | None = None, source: Tensor | None = None
    ) -> Tensor:
        p = Entmax15()(self.logits(features))
        return torch.where(p > 0, p.clamp(min=torch.finfo(p.dtype).tiny).log(), -torch.inf)

    def loss(
        self, features: Tensor, weights: Tensor | None, source: Tensor, target: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        """-log p[token] may be infinite, so both results are the entmax loss pᵀz + H(p) - z[token].

        H(p) = 4/3 (1 - Σ p^1.5) is Tsallis's entropy. The gradient is p - onehot, as a softmax's is.
        Smoothing mixes the mean of z into z[token] (Peters and Martins 2021).
        """
        real = target != PAD
        half = self.logits(features) / 2
        tau = threshold(half.detach(), Entmax15.thresholds)
        # pᵀz + H(p) in terms of τ. It is stationary in τ, which therefore needs no gradient.
        best = 2 * tau[..., 0] + 2 / 3 * ((half - tau).relu() ** 3).sum(-1) + 4 / 3
        own = ((best - 2 * half.gather(-1, target[..., None])[..., 0]) * real).sum()
        uniform = ((best - 2 * half.mean(-1)) * real).sum() if smoothing else 0
        return (1 - smoothing) * own + smoothing * uniform, own.detach()

    def logits(self, features: Tensor) -> Tensor:
        z = self.project(self.resize(features))
        return z.to(torch.promote_types(z.dtype, torch.float32))
