"""The encoder's LSTM layers through the C kernels."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import FastPath, is_stock
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.products import Factor, weight_gradient
from seq2lab.accelerate.gradients import refuse_second_order
from seq2lab.models.encoders import RecurrentEncoder


class FastRecurrentEncoder(RecurrentEncoder):
    """A recurrent encoder whose LSTM layers run in the C kernels."""

    def recur(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        if not (is_stock(layer, nn.LSTM) and kernels.can_handle(inputs, *layer.parameters())):
            return super().recur(layer, inputs)
        from_input, from_state, *biases = layer.parameters()
        by_time = inputs.transpose(0, 1).contiguous()
        return _Sequence.apply(by_time, from_input, from_state, torch.add(*biases)).transpose(0, 1)


class _Sequence(torch.autograd.Function):
    """The states [S,B,H] for `inputs` [S,B,E], where the gates are W x + U s + b."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, W: Tensor, U: Tensor, b: Tensor) -> Tensor:
        shape = steps, rows, size = *inputs.shape[:2], U.shape[1]
        sums = Factor(W, b)(inputs.flatten(0, 1))
        gates = inputs.new_empty(steps, rows, 5 * size)
        hidden, memory = (inputs.new_zeros(1 + steps, rows, size) for _ in range(2))
        kernels.call("sequence_forward", sums, _panels(U), gates, hidden, memory, *shape)
        ctx.save_for_backward(inputs, W, U, gates, hidden, memory)
        return hidden[1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        refuse_second_order()
        inputs, W, U, gates, hidden, memory = ctx.saved_tensors
        shape = steps, rows, size = gradient.shape
        given = gradient.clone(memory_format=torch.contiguous_format), gradient.new_zeros(rows, size)
        to_sums = gradient.new_empty(steps * rows, 4 * size)
        kernels.call("sequence_backward", _panels(U.T), gates, memory, *given, to_sums, *shape)
        return (
            Factor(W.T)(to_sums).view(inputs.shape),
            weight_gradient(inputs.flatten(0, 1), to_sums),
            weight_gradient(hidden[:-1].flatten(0, 1), to_sums),
            to_sums.sum(0),
        )


def _panels(weight: Tensor) -> Tensor:
    panels = Factor(weight).panels
    assert panels is not None
    return panels


def _lstms(encoder: nn.Module) -> list[nn.LSTM]:
    return [layer for layer in encoder.modules() if isinstance(layer, nn.LSTM)]


def _probe(real: RecurrentEncoder, small: RecurrentEncoder, draw: Callable[..., Tensor]) -> list[Tensor]:
    small.layer = nn.LSTM(6, 9, batch_first=True)
    for layer in _lstms(real):
        same_weights = layer.state_dict().keys() == small.layer.state_dict().keys()
        if not (is_stock(layer, nn.LSTM) and layer.batch_first and same_weights):
            raise TypeError("not a single plain LSTM layer")
    return [small.recur(small.layer, draw(2, 5, 6))]


ENCODER = FastPath(
    "encoder", RecurrentEncoder, FastRecurrentEncoder, ("recur",), (), _probe, lambda each: bool(_lstms(each))
)
