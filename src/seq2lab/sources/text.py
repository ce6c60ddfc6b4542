"""Text as a source."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from seq2lab.data.batching import pad
from seq2lab.data.lines import MAX_SENTENCE_CHARS, too_long
from seq2lab.data.tokenizer import EOS, Tokenizer


@dataclass(frozen=True)
class TextSource:
    """The `Source` whose items are sentences, and whose rows are token ids."""

    tokenizer: Tokenizer
    length_factor: float  # target tokens allowed for each source token

    def normalise(self, items: Iterable[str]) -> list[str]:
        return normalise_texts(self.tokenizer, items, "Text")

    def read(self, items: Sequence[str]) -> list[list[int]]:
        return self.tokenizer.encode(items)

    def collate(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return torch.from_numpy(pad(rows))

    def cost(self, row: Sequence[int]) -> int:
        return len(row)

    def output_limit(self, row: Sequence[int]) -> int:
        return math.ceil(self.length_factor * len(row))

    def view(self, item: str) -> list[str]:
        return self.tokenizer.labels([*self.read([item])[0], EOS])


def normalise_texts(tokenizer: Tokenizer, texts: Iterable[str], kind: str) -> list[str]:
    """`kind` names a text in messages, as in "Prefix 3"."""
    if isinstance(texts, str):
        raise TypeError("Give a list of sentences, not one string.")
    cleaned = []
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"{kind} {number} is a {type(text).__name__}, not a str.")
        if len(text) > MAX_SENTENCE_CHARS:
            raise too_long(f"{kind} {number}", MAX_SENTENCE_CHARS)
        cleaned.append(tokenizer.normalise(text))
    return cleaned
