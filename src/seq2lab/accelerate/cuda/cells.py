"""On a GPU, a cell's gates in one kernel, and their gradient in another: those of torch's own cells."""

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import Draw, FastPath, is_stock, is_watched, small_linear
from seq2lab.accelerate.linear import add_product
from seq2lab.models.cells import Cell, CellState, GRUCell, LSTMCell

DEVICES = {"cuda", "meta"}  # that have the kernels. On the meta device, operations are only counted.


class FusedLSTMCell(LSTMCell):
    """An LSTM cell with the kernel of `torch.nn.LSTMCell`."""

    def forward(self, from_input: Tensor, context: Tensor | None, state: CellState) -> CellState:
        if self.context is None or context is None or context.shape[:-1] != (len(state[0]),):
            return super().forward(from_input, context, state)
        if not is_stock(self.context, nn.Linear) or is_watched(self.recurrent):
            return super().forward(from_input, context, state)
        return self.update(from_input, add_product(self.recurrent(state[0]), self.context, context), state)

    def update(self, from_input: Tensor, from_state: Tensor, state: CellState) -> CellState:
        if not _fits(self, from_input, from_state, state[1]):
            return super().update(from_input, from_state, state)
        biases = (from_input[0].detach(),) * 2 if from_input.is_meta else ()  # only there are they required
        return torch.ops.aten._thnn_fused_lstm_cell(from_input, from_state, state[1], *biases)[:2]


class FusedGRUCell(GRUCell):
    """A GRU cell with the kernel of `torch.nn.GRUCell`."""

    def update(self, from_input: Tensor, from_state: Tensor, state: CellState) -> CellState:
        if from_input.is_meta or not _fits(self, from_input, from_state, state[0]):
            return super().update(from_input, from_state, state)
        return torch.ops.aten._thnn_fused_gru_cell(from_input, from_state, state[0])[:1]


def _fits(cell: Cell, from_input: Tensor, from_state: Tensor, kept: Tensor) -> bool:
    """The kernels neither broadcast nor mix types."""
    shape = len(kept), cell.gates * kept.shape[-1]
    has_shapes = kept.dim() == 2 and from_input.shape == from_state.shape == shape
    return kept.device.type in DEVICES and has_shapes and from_input.dtype is from_state.dtype is kept.dtype


def _probe(real: Cell, small: Cell, draw: Draw) -> list[Tensor]:
    device = "cpu" if real.input.weight.is_meta else real.input.weight.device
    small.recurrent = small_linear(real.recurrent, 9, 9 * real.gates)
    small.context = real.context and small_linear(real.context, 6, 9 * real.gates)
    from_token = draw(5, 2, 9 * real.gates).to(device)[:, 1]  # a slice, as in the time loop
    state = tuple(draw(5, 9).to(device) for _ in range(2 if isinstance(real, LSTMCell) else 1))
    new = small.to(device)(from_token, small.context and draw(5, 6).to(device), state)
    return [part.cpu() for part in new]


_EQUATIONS = ("forward", "update"), ("context", "recurrent", "update")
FUSED_LSTM = FastPath("cells", LSTMCell, FusedLSTMCell, *_EQUATIONS, _probe)
FUSED_GRU = FastPath("cells", GRUCell, FusedGRUCell, *_EQUATIONS, _probe)
