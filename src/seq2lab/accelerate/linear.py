"""Linear layers that prepare their weights only once in a block of `weights_reused`.

Each lays out its weight once, and finds the weight's gradient in one product over all its calls. Step by
step, that gradient costs a pass over the whole matrix for every few rows, and on a GPU two kernels. Under
autocast, the weight is also cast only once.
"""

import logging
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import FastPath, is_torchs_own, is_watched
from seq2lab.accelerate.cpu.products import (
    Factor,
    precision_of,
    under_autocast,
    weight_gradient,
    working_copy,
)
from seq2lab.accelerate.gradients import Gather, refuse_second_order
from seq2lab.accelerate.reuse import reused
from seq2lab.models.decoders import RecurrentDecoder

# A layer with few outputs, such as concat's v, reads far more than it writes. Joining the inputs of all its
# calls doubles their memory, so a GPU does it only up to this many numbers in a call.
MOST_KEPT = 2**20
NARROWEST = 8  # inputs or outputs of a layer whose products gain on a CPU


class FastLinear(nn.Linear):
    """A linear layer with faster matrix products on a CPU, and with fewer kernels on a GPU."""

    def forward(self, inputs: Tensor) -> Tensor:
        mixed = under_autocast(inputs)
        if inputs.is_cpu:
            gains = min(self.weight.shape) >= NARROWEST
        else:
            is_worth_keeping = self.out_features >= 8 or inputs.numel() <= MOST_KEPT
            gains = is_worth_keeping and (mixed or torch.is_grad_enabled())
        if not gains or is_watched(self):
            if precision_of(self) != "float32":
                report_unrounded()
            return super().forward(inputs)
        calls, link = uses_of(self)
        if calls.is_mixed != mixed:  # the layer is used both with autocast and without
            return super().forward(inputs)
        rows = inputs if inputs.dim() == 2 else inputs.reshape(-1, self.in_features)
        outputs = _Call.apply(None, rows, link, calls) if torch.is_grad_enabled() else calls.output(rows)
        return outputs if rows is inputs else outputs.view(*inputs.shape[:-1], self.out_features)


@cache
def report_unrounded() -> None:
    message = "Warning: a linear layer with a hook, or with code or a type of its own, keeps its precision."
    logging.getLogger(__name__).warning(message)


class Uses:
    """One layer's weights, ready to multiply, and what its calls leave for their gradient."""

    def __init__(self, layer: nn.Linear) -> None:
        self.forward = Factor(working_copy(layer.weight), layer.bias, precision_of(layer))
        self.is_mixed = under_autocast(layer.weight)
        # By call, so that what a backward pass left without reaching the weights is not counted twice.
        self.inputs: dict[int, Tensor] = {}
        self.gradients: dict[int, Tensor] = {}

    def output(self, inputs: Tensor) -> Tensor:
        """In the type that the plain layer would give."""
        product = self.forward(inputs)
        return product if self.is_mixed else product.to(inputs.dtype)

    def backward(self, call: int, inputs: Tensor, gradient: Tensor) -> Tensor:
        """The gradient of one call's `inputs`. That of the weights is left to `weight_gradients`."""
        refuse_second_order()
        gradient = gradient.to(self.forward.weight.dtype)
        self.inputs[call], self.gradients[call] = inputs, gradient
        return self._transposed(gradient)

    def weight_gradients(self) -> tuple[Tensor, Tensor | None]:
        inputs, gradients = _drain(self.inputs), _drain(self.gradients)
        return weight_gradient(inputs, gradients), None if self.forward.bias is None else gradients.sum(0)

    @cached_property
    def _transposed(self) -> Factor:
        return Factor(self.forward.weight.T)


def uses_of(layer: nn.Linear) -> tuple[Uses, Tensor]:
    """The layer's `Uses`, and a link to its weights, which each autograd node that calls it must take."""

    def begin() -> tuple[Uses, Tensor]:
        calls = Uses(layer)
        with torch.enable_grad():
            return calls, Gather.apply(calls.weight_gradients, layer.weight, layer.bias)

    return reused(layer, begin)


def add_product(total: Tensor, layer: nn.Linear, inputs: Tensor) -> Tensor:
    """`total` [N,·] += `layer(inputs)` for a layer without a bias, in place and in one kernel."""
    calls, link = uses_of(layer)
    return _Call.apply(total, inputs, link, calls)


class _Call(torch.autograd.Function):
    """y = W x + b; or, given a `total`, that += W x."""

    @staticmethod
    def forward(ctx: Any, total: Tensor | None, inputs: Tensor, link: Tensor, calls: Uses) -> Tensor:
        ctx.calls = calls
        ctx.save_for_backward(inputs)
        if total is None:
            return calls.output(inputs)
        ctx.mark_dirty(total)
        return calls.forward(inputs, onto=total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        to_total = gradient if ctx.needs_input_grad[0] else None
        return to_total, ctx.calls.backward(id(ctx), *ctx.saved_tensors, gradient), None, None


def _drain(by_call: dict[int, Tensor]) -> Tensor:
    parts = list(by_call.values())
    by_call.clear()
    return parts[0] if len(parts) == 1 else torch.cat(parts)


LINEAR = FastPath("linear", nn.Linear, FastLinear, serves=lambda layer: is_torchs_own(layer, nn.Linear))


def time_loop_path(network: nn.Module) -> FastPath:
    """`LINEAR` for a GPU, where only a layer that is called many times gains."""
    decoders = [each for each in network.modules() if isinstance(each, RecurrentDecoder)]
    layers = {layer for decoder in decoders for layer in decoder.modules()}
    return replace(LINEAR, serves=lambda layer: layer in layers and LINEAR.serves(layer))
