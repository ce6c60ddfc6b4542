"""The output projection, the smoothed loss and their gradient in one pass, a few rows at a time.

The plain loss holds several tensors of tokens × vocabulary at once. This holds a slice of one.
"""

from typing import Any

import torch
from torch import Tensor

from seq2lab.models.fast.products import Factor, weight_gradient, working_copy
from seq2lab.models.output import OutputLayer
from seq2lab.text.tokenizer import PAD

ROWS = 512


class FastOutputLayer(OutputLayer):
    def loss(self, features: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
        if not (features.is_cpu and torch.is_grad_enabled()):
            return super().loss(features, labels, smoothing)
        return _Loss.apply(self.resize(features), self.project.weight, self.project.bias, labels, smoothing)


class _Loss(torch.autograd.Function):
    """For smoothing ε, the gradient at the logits is p - (1 - ε) onehot(label) - ε / V."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        working = working_copy(weight)
        project, project_back = Factor(working, bias), Factor(working.T)
        surprise, uniform = weight.new_zeros(()), weight.new_zeros(())
        to_features, to_weight, to_bias = [], torch.zeros_like(weight), torch.zeros_like(bias)
        for rows, answers in zip(features.split(ROWS), labels[:, None].split(ROWS), strict=True):
            real = answers != PAD
            log_probs = project(rows).log_softmax(-1, dtype=weight.dtype)
            surprise -= (log_probs.gather(1, answers) * real).sum()
            uniform -= (log_probs.mean(-1, keepdim=True) * real).sum()

            gradient = log_probs.exp_().sub_(smoothing / len(weight))
            gradient.scatter_add_(1, answers, gradient.new_full(answers.shape, smoothing - 1))
            gradient.index_fill_(0, (~real).nonzero()[:, 0], 0)
            to_bias += gradient.sum(0)
            gradient = gradient.to(working.dtype)
            to_features.append(project_back(gradient))
            to_weight += weight_gradient(rows, gradient)
        ctx.save_for_backward(torch.cat(to_features), to_weight, to_bias)
        ctx.mark_non_differentiable(surprise)
        return (1 - smoothing) * surprise + smoothing * uniform, surprise

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in ctx.saved_tensors), None, None
