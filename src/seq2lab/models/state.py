"""What a decoder hands from one step to the next."""

from typing import NamedTuple

from torch import Tensor

from seq2lab.models.attention import Memory
from seq2lab.models.cells import CellState


class Carry(NamedTuple):
    """The part of the state that each of the N hypotheses has for itself."""

    cells: tuple[CellState, ...]  # one for each layer
    feed: Tensor | None  # [N,H] Luong's a_{t-1}
    attention: Tensor | None  # [N,...] the attention's own carry

    @property
    def top(self) -> Tensor:
        """s, the state of the top layer [N,H]."""
        return self.cells[-1][0]

    def select(self, rows: Tensor) -> "Carry":
        cells = tuple(tuple(part.index_select(0, rows) for part in cell) for cell in self.cells)
        return Carry(cells, *(None if part is None else part.index_select(0, rows) for part in self[1:]))


class State(NamedTuple):
    """Never changed in place. Its N rows are grouped by sentence, equally many for each of the B."""

    memory: Memory
    carry: Carry

    def select(self, rows: Tensor, sentences: Tensor | None = None) -> "State":
        """The state of these `rows`, which may repeat. Given `sentences`, only their memory is kept."""
        if sentences is None:
            return State(self.memory, self.carry.select(rows))
        return State(
            Memory(*(part.index_select(0, sentences) for part in self.memory)), self.carry.select(rows)
        )
