"""The interface through which every search uses a model."""

from typing import Any, Protocol

from torch import Tensor


class Stepper(Protocol):
    """A model that gives the next token's distribution, one step at a time.

    A state has N rows, one for each hypothesis, grouped by sentence with equally many for each.
    It is never changed in place.
    """

    def start(self, source: Tensor) -> Any:
        """The state before the start token, with one row for each sentence of `source` [B,S]."""

    def step(self, tokens: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Read `tokens` [N]: the next one's log-probabilities [N,V], the caller's to change, and a state."""

    def select(self, state: Any, rows: Tensor, sentences: Tensor | None = None) -> Any:
        """The state of these `rows`, which may repeat. Give `sentences` when the rows cover only those."""
