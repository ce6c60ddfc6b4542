"""A step of the decoder's LSTM as one node of the autograd graph, in place of fifteen."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import FastPath, is_stock, small_linear
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.linear import Uses, uses_of
from seq2lab.models.cells import CellState, LSTMCell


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


def _probe(real: LSTMCell, small: LSTMCell, draw: Callable[..., Tensor]) -> CellState:
    small.recurrent = small_linear(real.recurrent, 9, 36)
    small.context = real.context and small_linear(real.context, 6, 36)
    return small(draw(5, 36), small.context and draw(5, 6), (draw(5, 9), draw(5, 9)))


LSTM = FastPath(
    "lstm", LSTMCell, FastLSTMCell, ("forward", "update"), ("context", "recurrent", "update"), _probe
)
