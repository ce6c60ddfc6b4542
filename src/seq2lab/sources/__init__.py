"""What a model reads. The translator and the training batches know a source only as a `Source`."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from torch import Tensor


class Source(Protocol):
    """Turns items, which are strings such as a sentence or a file's path, into the encoder's input.

    A row is what `read` makes of one item: for text, its token ids.
    """

    def normalise(self, items: Iterable[str]) -> list[str]:
        """A user's items, checked, in the form that training saw. A blank one becomes empty."""

    def read(self, items: Sequence[str]) -> list[Any]:
        """A row for each normalised item."""

    def collate(self, rows: Sequence[Any]) -> Tensor:
        """The rows as one batch [B,...], on the CPU."""

    def cost(self, row: Any) -> int:
        """The row's length, for batching and for length buckets. A row of length 0 gets an empty output."""

    def output_limit(self, row: Any) -> int:
        """The most target tokens that this row calls for. A search allows a few more."""

    def view(self, item: str) -> list[str]:
        """A label for each of the S positions that the attention weighs."""
