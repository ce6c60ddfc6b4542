"""What a model reads. The translator and the training batches know a source only as a `Source`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

import torch
from annotated_types import Interval
from torch import Tensor

from seq2lab.data.kinds import TASKS, SourceKind, Task
from seq2lab.data.lines import MAX_SENTENCE_CHARS, too_long
from seq2lab.data.notices import Notices
from seq2lab.data.tokenizer import Tokenizer, Truncated
from seq2lab.errors import UserError
from seq2lab.settings import Count, Width
from seq2lab.sources.backbone import Backbone

EXTRA_LENGTH = 10  # tokens, the end token among them, that a search allows beyond a row's `output_limit`
MAX_OUTPUT_LENGTH = 100_000

Reader = Tokenizer | Backbone | None  # what turns a source into the encoder's input; None for plain pixels


@dataclass(frozen=True)
class SourceSpec:
    """What a model folder says of its sources."""

    kind: SourceKind = "sentences"
    max_tokens: Count | None = None  # a longer document is cut
    tags: bool = False  # a line is `string TAB tags`
    # The target tokens that a search allows however short the source is. They follow from the corpus.
    output_length: Annotated[int, Interval(ge=1, le=MAX_OUTPUT_LENGTH)] | None = None
    backbone: str | None = None  # the digest of its files
    feature_size: Width | None = None  # of that backbone
    # Of a mixture with tags: the source's and the target's language, by each corpus's tags with commas.
    tag_sets: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return TASKS[self.kind]


class Source(Protocol):
    """Turns items, which are strings such as a sentence or a file's path, into the encoder's input.

    A row is what `read` makes of one item: for text, its token ids.
    """

    reader: Reader  # what a model folder stores of the source
    fingerprint: bytes  # equal for two sources that give an encoder the same input

    def prepare(self, device: torch.device, rows: Sequence[Any] = ()) -> None:
        """Do any heavy work on `device` from now on, and do it ahead for `rows` that are to be read often."""
        return None

    def normalise(self, items: Iterable[str]) -> list[str]:
        """A user's items, checked, in the form that training saw. A blank one becomes empty."""

    def with_tags(self, items: Iterable[str], tags: str | Sequence[str] | None = None) -> list[str]:
        """The items with a mixture's `tags` before them. By default, those that the model was loaded with."""
        if tags:
            raise UserError("This model has no tags, as one from data=mixture may. Leave them out.")
        return list(items)

    def read(self, items: Sequence[str]) -> list[Any]:
        """A row for each normalised item."""

    def is_truncated(self, row: Any) -> bool:
        """Whether the row holds only the start of its item."""
        return isinstance(row, Truncated)

    def note_unknown(self, items: Sequence[str], notices: Notices) -> None:
        """Name the normalised items that have a letter or a tag that training never saw."""
        return None

    def collate(self, rows: Sequence[Any]) -> Tensor:
        """The rows as one batch [B,...], on the CPU."""

    def pack(self, rows: Sequence[Any]) -> Tensor:
        """The same in as few bytes as may be, which `unpack` undoes on the device."""
        return self.collate(rows)

    def unpack(self, batch: Tensor) -> Tensor:
        return batch

    def cost(self, row: Any) -> int:
        """The row's length, for batching and for length buckets. A row of length 0 gets an empty output."""

    def output_limit(self, row: Any) -> int:
        """The most target tokens that this row calls for."""

    def view(self, item: str) -> list[str]:
        """A label for each of the S positions that the attention weighs."""

    def spell(self, item: str, row: Any) -> list[str]:
        """Labels for the row, without an end token, that show even what the vocabulary lacks."""
        return self.view(item)


def check_items(items: Iterable[str], name: str, limit: int = MAX_SENTENCE_CHARS) -> list[str]:
    """`name` is for messages, as in "Prefix 3"."""
    if isinstance(items, str):
        raise TypeError("Give a list of sentences, not one string.")
    checked = list(items)
    for number, item in enumerate(checked, 1):
        if not isinstance(item, str):
            raise TypeError(f"{name} {number} is a {type(item).__name__}, not a str.")
        if len(item) > limit:
            raise too_long(f"{name} {number}", limit)
    return checked
