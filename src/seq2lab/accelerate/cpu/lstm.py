"""LSTMs in the C kernels: a decoder's step, or an encoder's layer, as one node of the autograd graph."""

from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import Draw, FastPath, is_stock, small_linear
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.products import Factor, weight_gradient
from seq2lab.accelerate.gradients import refuse_second_order
from seq2lab.accelerate.linear import Uses, uses_of
from seq2lab.models.cells import CellState, LSTMCell
from seq2lab.models.encoders import RecurrentEncoder


class FastLSTMCell(LSTMCell):
    """An LSTM cell whose step runs in the C kernels."""

    def forward(self, from_input: Tensor, context: Tensor | None, state: CellState) -> CellState:
        hidden, memory = state
        fits = from_input.shape == (len(memory), 4 * memory.shape[1]) and hidden.shape == memory.shape
        # The layers of `Cell.forward`, each with its input.
        layers = [self.recurrent] if self.context is None else [self.recurrent, self.context]
        fits = fits and all(is_stock(layer, nn.Linear) for layer in layers)
        if not (fits and kernels.can_handle(from_input, hidden, memory)):
            return super().forward(from_input, context, state)
        inputs = [hidden, context][: len(layers)]
        uses, links = zip(*map(uses_of, layers), strict=True)
        return _Step.apply(uses, from_input, memory.contiguous(), *inputs, *links)


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, uses: tuple[Uses, ...], from_input: Tensor, memory: Tensor, *inputs_and_links: Tensor
    ) -> tuple[Tensor, Tensor]:
        inputs = inputs_and_links[: len(uses)]
        sums = from_input.clone(memory_format=torch.contiguous_format)
        for layer, its_input in zip(uses, inputs, strict=True):
            layer.forward(its_input, onto=sums)
        rows, size = memory.shape
        gates, new = memory.new_empty(rows, 5 * size), (torch.empty_like(memory), torch.empty_like(memory))
        kernels.call("lstm_forward", sums, memory, gates, *new, rows, size)
        ctx.uses = uses
        ctx.save_for_backward(gates, memory, *inputs)
        return new

    @staticmethod
    def backward(ctx: Any, at_hidden: Tensor, at_memory: Tensor) -> tuple[Tensor | None, ...]:
        gates, memory, *inputs = ctx.saved_tensors
        rows, size = memory.shape
        to_sums, to_memory = memory.new_empty(rows, 4 * size), torch.empty_like(memory)
        given = at_hidden.contiguous(), at_memory.contiguous()
        kernels.call("lstm_backward", gates, memory, *given, to_sums, to_memory, rows, size)
        calls = zip(ctx.uses, inputs, strict=True)
        to_inputs = [layer.backward(id(ctx), its_input, to_sums) for layer, its_input in calls]
        return None, to_sums, to_memory, *to_inputs, *[None] * len(inputs)


def _probe_cell(real: LSTMCell, small: LSTMCell, draw: Draw) -> CellState:
    small.recurrent = small_linear(real.recurrent, 9, 36)
    small.context = real.context and small_linear(real.context, 6, 36)
    return small(draw(5, 36), small.context and draw(5, 6), (draw(5, 9), draw(5, 9)))


_NAMES = "context", "recurrent", "update"
LSTM = FastPath("lstm", LSTMCell, FastLSTMCell, ("forward", "update"), _NAMES, _probe_cell)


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


def _probe_encoder(real: RecurrentEncoder, small: RecurrentEncoder, draw: Draw) -> list[Tensor]:
    small.layer = nn.LSTM(6, 9, batch_first=True)
    for layer in _lstms(real):
        same_weights = layer.state_dict().keys() == small.layer.state_dict().keys()
        if not (is_stock(layer, nn.LSTM) and layer.batch_first and same_weights):
            raise TypeError("not a single plain LSTM layer")
    return [small.recur(small.layer, draw(2, 5, 6))]


ENCODER = FastPath("encoder", RecurrentEncoder, FastRecurrentEncoder, ("recur",), (), _probe_encoder, _lstms)
