"""The decoders' recurrent cells, with the equations of torch's RNNCell, GRUCell and LSTMCell.

A cell reads an input x and, optionally, a context c: together they are the papers' [x ; c]. The two have
separate weights because x is known in advance, so its share W x + b of the gates is computed for all
steps in one product, outside the time loop.
"""

from typing import Literal

import torch
from torch import Tensor, nn

CellName = Literal["rnn", "gru", "lstm"]
CellState = tuple[Tensor, ...]  # (s,), or for an LSTM (s, memory cell); each [N,H]


class Cell(nn.Module):
    """The weights that all cells have. A subclass writes `update`."""

    gates: int

    def __init__(self, input_size: int, context_size: int, size: int) -> None:
        super().__init__()
        self.input = nn.Linear(input_size, self.gates * size)
        self.context = nn.Linear(context_size, self.gates * size, bias=False) if context_size else None
        # Only in a GRU is this bias more than a copy of the other: the reset gate scales it.
        self.recurrent = nn.Linear(size, self.gates * size, bias=isinstance(self, GRUCell))

    def start(self, hidden: Tensor) -> CellState:
        return (hidden,)

    def forward(self, from_input: Tensor, context: Tensor | None, state: CellState) -> CellState:
        """One step. `from_input` [N,gates·H] is `self.input(x)`."""
        if self.context is not None:
            from_input = from_input + self.context(context)
        return self.update(from_input, self.recurrent(state[0]), state)

    def update(self, from_input: Tensor, from_state: Tensor, state: CellState) -> CellState:
        raise NotImplementedError


class RNNCell(Cell):
    """Elman 1990: s' = tanh(W x + U s)."""

    gates = 1

    def update(self, from_input: Tensor, from_state: Tensor, state: CellState) -> CellState:
        return (torch.tanh(from_input + from_state),)


class GRUCell(Cell):
    """Cho et al. 2014: s' = z s + (1 - z) tanh(W x + r U s), with reset gate r and update gate z."""

    gates = 3

    def update(self, from_input: Tensor, from_state: Tensor, state: CellState) -> CellState:
        input_r, input_z, input_n = from_input.chunk(3, -1)
        state_r, state_z, state_n = from_state.chunk(3, -1)
        reset = torch.sigmoid(input_r + state_r)
        keep = torch.sigmoid(input_z + state_z)
        new = torch.tanh(input_n + reset * state_n)
        return (new + keep * (state[0] - new),)


class LSTMCell(Cell):
    """Hochreiter and Schmidhuber 1997, with a forget gate: m' = f m + i g, and s' = o tanh(m')."""

    gates = 4

    def start(self, hidden: Tensor) -> CellState:
        return hidden, torch.zeros_like(hidden)

    def update(self, from_input: Tensor, from_state: Tensor, state: CellState) -> CellState:
        i, f, g, o = (from_input + from_state).chunk(4, -1)
        memory = torch.sigmoid(f) * state[1] + torch.sigmoid(i) * torch.tanh(g)
        return torch.sigmoid(o) * torch.tanh(memory), memory


CELLS: dict[str, type[Cell]] = {"rnn": RNNCell, "gru": GRUCell, "lstm": LSTMCell}


class CellStack(nn.Module):
    """Cells on top of each other. The lowest reads the token and the context; the others, the cell below."""

    def __init__(
        self,
        *,
        cell: CellName,
        input_size: int,
        context_size: int,
        size: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.lowest = CELLS[cell](input_size, context_size, size)
        self.upper = nn.ModuleList(CELLS[cell](size, 0, size) for _ in range(layers - 1))
        self.dropout = nn.Dropout(dropout)

    def start(self, hidden: Tensor) -> tuple[CellState, ...]:
        """The first states, from `hidden` [N,layers·H]."""
        return tuple(self.lowest.start(part) for part in hidden.chunk(1 + len(self.upper), -1))

    def forward(
        self, from_input: Tensor, context: Tensor | None, states: tuple[CellState, ...]
    ) -> tuple[CellState, ...]:
        new = [self.lowest(from_input, context, states[0])]
        for cell, state in zip(self.upper.children(), states[1:], strict=True):
            new.append(cell(cell.get_submodule("input")(self.dropout(new[-1][0])), None, state))
        return tuple(new)
