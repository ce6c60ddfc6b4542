"""Linear layers that prepare their weights only once in a block of `weights_reused`.

Each lays out its weight once, and finds the weight's gradient in one product over all its calls. Step by
step, that gradient costs a pass over the whole matrix for every few rows.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import FastPath, is_stock
from seq2lab.accelerate.first_order import refuse_second_order
from seq2lab.accelerate.products import Factor, weight_gradient, working_copy
from seq2lab.accelerate.reuse import reused


class FastLinear(nn.Linear):
    """A linear layer with faster matrix products on a CPU."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_cpu or min(self.weight.shape) < 8:
            return super().forward(inputs)
        if inputs.dim() != 2:
            return self.forward(inputs.reshape(-1, self.in_features)).view(
                *inputs.shape[:-1], self.out_features
            )
        calls, link = uses_of(self)
        if not torch.is_grad_enabled():
            return calls.forward(inputs).to(inputs.dtype)
        return _Call.apply(inputs, link, calls)


class Uses:
    """One layer's weights, ready to multiply, and what its calls leave for their gradient."""

    def __init__(self, layer: nn.Linear) -> None:
        self.forward = Factor(working_copy(layer.weight), layer.bias)
        # By call, so that what a backward pass left without reaching the weights is not counted twice.
        self.inputs: dict[int, Tensor] = {}
        self.gradients: dict[int, Tensor] = {}

    def backward(self, call: int, inputs: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of one call's `inputs`. That of the weights is left to `_Gather`."""
        refuse_second_order()
        gradient = gradient.to(self.forward.weight.dtype)
        self.inputs[call], self.gradients[call] = inputs, gradient
        return self._transposed(gradient)

    @cached_property
    def _transposed(self) -> Factor:
        return Factor(self.forward.weight.T)


def uses_of(layer: nn.Linear) -> tuple[Uses, Tensor]:
    """The layer's `Uses`, and a link to its weights, which each autograd node that calls it must take."""

    def begin() -> tuple[Uses, Tensor]:
        calls = Uses(layer)
        with torch.enable_grad():
            return calls, _Gather.apply(layer.weight, layer.bias, calls)

    return reused(layer, begin)


class _Call(torch.autograd.Function):
    """y = W x + b."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, link: Tensor, calls: Uses) -> Tensor:
        ctx.calls = calls
        ctx.save_for_backward(inputs)
        return calls.forward(inputs).to(inputs.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.calls.backward(id(ctx), *ctx.saved_tensors, gradient), None, None


class _Gather(torch.autograd.Function):
    """Every call depends on this node's empty output, so autograd comes here after them all."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, bias: Tensor | None, calls: Uses) -> Tensor:
        ctx.calls = calls
        return weight.new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, Tensor | None, None]:
        inputs, gradients = _drain(ctx.calls.inputs), _drain(ctx.calls.gradients)
        return weight_gradient(inputs, gradients), gradients.sum(0) if ctx.needs_input_grad[1] else None, None


def _drain(by_call: dict[int, Tensor]) -> Tensor:
    parts = list(by_call.values())
    by_call.clear()
    return parts[0] if len(parts) == 1 else torch.cat(parts)


LINEAR = FastPath("linear", nn.Linear, FastLinear, serves=lambda layer: is_stock(layer, nn.Linear))
