"""From a cleaned source to its token ids, in the same way for training and for a user's input."""

from collections.abc import Sequence
from dataclasses import dataclass

from seq2lab.data.symbols import tags_first
from seq2lab.data.tokenizer import Tokenizer

_LONGEST_TOKEN = 64  # characters; so a very long document need not be tokenised to its end


class Truncated(list[int]):
    """The ids of the start of a longer source."""


@dataclass(frozen=True)
class SourceEncoding:
    """A source's tags come first, if it has `tags`. Tokens after the first `max_tokens` are cut."""

    max_tokens: int | None = None
    tags: bool = False

    def text(self, source: str) -> str:
        """What the tokenizer is given."""
        source = tags_first(source) if self.tags else source
        return source[: (self.max_tokens + 1) * _LONGEST_TOKEN] if self.max_tokens else source

    def rows(self, tokenizer: Tokenizer, sources: Sequence[str]) -> list[list[int]]:
        """The ids of each source."""
        rows, most = tokenizer.encode([self.text(source) for source in sources]), self.max_tokens
        return [Truncated(row[:most]) if len(row) > most else row for row in rows] if most else rows

    def encode(self, tokenizer: Tokenizer, sources: Sequence[str]) -> tuple[list[list[int]], list[int]]:
        """The ids of each source, and the indices of the sources that were cut."""
        rows = tokenizer.encode([self.text(source) for source in sources])
        cut = [index for index, row in enumerate(rows) if self.max_tokens and len(row) > self.max_tokens]
        for index in cut:
            rows[index] = rows[index][: self.max_tokens]
        return rows, cut


Reading = SourceEncoding
