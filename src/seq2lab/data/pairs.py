"""The record that every reader of corpora yields, and the one that is scored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seq2lab.core.progress import progress as progress
from seq2lab.data.languages import language_name
from seq2lab.data.lines import clean, printable

SHOWN_PAIRS, _SHOWN_CHARS = 3, 100


class Pair(NamedTuple):
    """A sentence and its translation as they stand in the file, less BOM and line end."""

    source: str
    target: str
    line: int = 0  # where it starts in its file, from 1; the row or unit in a format without lines

    def turned(self) -> "Pair":
        return Pair(self.target, self.source, self.line)


class Example(NamedTuple):
    """A held-out source with every output that counts as right, cleaned."""

    source: str
    references: tuple[str, ...]


class Part(NamedTuple):
    """So many consecutive rows of a held-out set, which are one corpus's."""

    name: str
    rows: int
    language: str  # of the targets
    grouped: bool  # whether its rows with one source are one example


def examples(rows: Iterable[Sequence[str]], grouped: bool) -> dict[int, Example]:
    """The examples in rows of a source and its references, each under the index of its first row.

    If `grouped`, rows with the same source are one example. A reference that comes twice is kept twice, and a
    blank one is none, so an example may have no reference.
    """
    found: dict[int, tuple[str, list[str]]] = {}
    first_rows: dict[str, int] = {}
    for index, (source, *references) in enumerate(rows):
        first = first_rows.setdefault(clean(source), index) if grouped and clean(source) else index
        found.setdefault(first, (source, []))[1].extend(filter(None, map(clean, references)))
    return {first: Example(source, tuple(references)) for first, (source, references) in found.items()}


def show_pairs(pairs: Iterable[Iterable[str]], languages: Sequence[str]) -> list[str]:
    """A line for each side of each pair, after its language's name, for a check of the direction."""
    sides = map(language_name, languages) if all(languages) else ("Source", "Target")
    names = [f"{printable(side)}:" for side in sides]
    width = max(map(len, names))
    return [
        f"  {name:<{width}} {printable(text[:_SHOWN_CHARS])}{'...' if len(text) > _SHOWN_CHARS else ''}"
        for pair in pairs
        for name, text in zip(names, pair, strict=True)
    ]
