"""The output projection, the smoothed loss and their gradient in one pass, a few rows at a time.

The plain loss holds several tensors of tokens × vocabulary at once. This holds a slice of one.
"""

from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import Draw, FastPath, is_stock, is_watched, small_linear
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.products import Factor, weight_gradient, working_copy
from seq2lab.accelerate.gradients import refuse_second_order
from seq2lab.data.tokenizer import PAD
from seq2lab.models.output import SoftmaxOutput

ROWS = 256


class FastSoftmaxOutput(SoftmaxOutput):
    """The softmax output layer with the fused loss, and with a kernel for the search's log-softmax."""

    def forward(
        self, features: Tensor, weights: Tensor | None = None, source: Tensor | None = None
    ) -> Tensor:
        if torch.is_grad_enabled() or not self._suits_the_kernels(features):
            return super().forward(features, weights, source)
        logits = self.project(self.resize(features)).float().contiguous()
        kernels.call("log_softmax", logits, logits[..., 0].numel(), logits.shape[-1])
        return logits

    def loss(
        self, features: Tensor, weights: Tensor | None, source: Tensor, target: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        if not (features.is_cpu and torch.is_grad_enabled() and self._is_unwatched()):
            return super().loss(features, weights, source, target, smoothing)
        real = (target.flatten() != PAD).nonzero()[:, 0]
        return self._fused(features, target, real, smoothing, alpha=0.0)[:2]

    def paired_loss(
        self,
        features: Tensor,
        weights: Tensor | None,
        source: Tensor,
        target: Tensor,
        smoothing: float,
        alpha: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not (self._suits_the_kernels(features) and torch.is_grad_enabled()):
            return super().paired_loss(features, weights, source, target, smoothing, alpha)
        in_pairs = (target.flatten() != PAD).nonzero().view(2, -1).T.flatten()
        return self._fused(features, target, in_pairs, smoothing, alpha)

    def _is_unwatched(self) -> bool:
        return is_stock(self.project, nn.Linear) and not is_watched(self, self.resize)

    def _suits_the_kernels(self, features: Tensor) -> bool:
        return self._is_unwatched() and kernels.can_handle(features, self.project.weight)

    def _fused(
        self, features: Tensor, target: Tensor, tokens: Tensor, smoothing: float, alpha: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        rows, labels = self.resize(features.flatten(0, 1).index_select(0, tokens)), target.flatten()[tokens]
        return _Loss.apply(rows, self.project.weight, self.project.bias, labels, smoothing, alpha)


class _Loss(torch.autograd.Function):
    """For smoothing ε, the gradient at the logits is p - ε / V - (1 - ε) onehot(label).

    With an `alpha`, neighbouring rows are pairs, and R-Drop's term is added.
    """

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        labels: Tensor,
        smoothing: float,
        alpha: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        working = working_copy(weight)
        project, project_back = Factor(working, bias), Factor(working.T)
        nll, uniform, term = (weight.new_zeros(()) for _ in range(3))
        to_features, to_weight, to_bias = [], torch.zeros_like(weight), torch.zeros_like(bias)
        size = ROWS + ROWS % 2 if alpha else ROWS  # no pair is split
        for rows, answers in zip(features.split(size), labels[:, None].split(size), strict=True):
            gradient = project(rows).to(weight.dtype)
            right = gradient.gather(1, answers)[:, 0]
            if alpha:
                log_divisor, mean, divergences = _paired_softmax(gradient, smoothing / len(weight), alpha)
                term += divergences.sum()
            else:
                log_divisor, mean = _lowered_softmax(gradient, smoothing / len(weight))
            nll += (log_divisor - right).sum()
            uniform += (log_divisor - mean).sum()

            gradient.scatter_add_(1, answers, gradient.new_full(answers.shape, smoothing - 1))
            to_bias += gradient.sum(0)
            gradient = gradient.to(working.dtype)
            to_features.append(project_back(gradient))
            weight_gradient(rows, gradient, onto=to_weight)
        ctx.save_for_backward(torch.cat(to_features), to_weight, to_bias)
        ctx.mark_non_differentiable(nll, term)
        return (1 - smoothing) * nll + smoothing * uniform + term, nll, term

    @staticmethod
    def backward(ctx: Any, scale: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None, None


def _lowered_softmax(logits: Tensor, floor: float) -> tuple[Tensor, ...]:
    """Turn `logits` [M,V] into p - `floor`. Returns each row's log Σ exp(logit), and its mean logit."""
    if kernels.can_handle(logits):
        terms = logits.new_empty(len(logits), 2)
        kernels.call("lowered_softmax", logits, terms, float(floor), *logits.shape)
        return terms.unbind(1)
    log_probs = logits.log_softmax(1)
    log_divisor, mean = logits[:, 0] - log_probs[:, 0], logits.mean(1)
    torch.exp(log_probs, out=logits).sub_(floor)
    return log_divisor, mean


def _paired_softmax(logits: Tensor, floor: float, alpha: float) -> tuple[Tensor, ...]:
    """`_lowered_softmax`, plus the gradient of R-Drop's term. Also returns that term for each pair."""
    terms, divergences = logits.new_empty(len(logits), 2), logits.new_empty(len(logits) // 2)
    kernels.call("paired_softmax", logits, terms, divergences, float(floor), float(alpha), *logits.shape)
    return *terms.unbind(1), divergences


def _probe(real: SoftmaxOutput, small: SoftmaxOutput, draw: Draw) -> list[Tensor]:
    small.resize = nn.Identity() if is_stock(real.resize, nn.Identity) else small_linear(real.resize, 9, 9)
    small.project = small_linear(real.project, 9, 13)
    inputs = draw(2, 13, 9), torch.rand(2, 13, 13), torch.randint(13, (2, 13))
    target = torch.arange(13).repeat(2, 1)  # every special token is among them
    with torch.no_grad():
        log_probs = small(*inputs)
    losses = [small.loss(*inputs, target, smoothing) for smoothing in (0.0, 0.3)]
    return [log_probs, *losses[0], *losses[1], *small.paired_loss(*inputs, target, 0.3, 2.0)]


_NAMES = "project", "resize", "nll_loss", "PAD", "loss"
_EQUATIONS = "forward", "loss", "paired_loss"
LOSS = FastPath(
    "loss", SoftmaxOutput, FastSoftmaxOutput, _EQUATIONS, _NAMES, _probe, lambda each: not each.is_sparse
)
