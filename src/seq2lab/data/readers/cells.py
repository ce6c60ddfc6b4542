"""What a column holds, judged by its first cells: sentences, or something that only accompanies them."""

import re
from collections.abc import Sequence
from typing import Literal

from seq2lab.data.languages import is_language, length

Column = Sequence[str]  # its first cells
Kind = Literal["text", "labels", "numbers", "blank"]

# Numbers, dates, identifiers such as "doc1:17" or "ted_talk", and addresses.
_NUMBER = re.compile(r"[\W\d_]*|(?=\S*[\d_])[!-~]+|https?://\S+")
_CREDIT = re.compile(r"CC[- ]?(BY|0)|Attribution:")
_SURELY_REPEATED = 20  # cells, from which on a few values are labels even if they read like sentences


def kinds_of(columns: Sequence[Column]) -> list[Kind]:
    """A row that only repeats another, under whatever id, does not make labels of its sentences."""
    kinds = [_kind(column) for column in columns]
    worded = [i for i, kind in enumerate(kinds) if kind in ("text", "labels")]
    if "labels" in kinds:
        rows = set(zip(*(columns[i] for i in worded), strict=True))
        for i, column in zip(worded, zip(*rows, strict=True), strict=True):
            kinds[i] = "labels" if _are_labels(_filled(column)) else "text"
    return kinds


def _kind(column: Column) -> Kind:
    cells = _filled(column)
    if not cells:
        return "blank"
    if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) * 2 >= len(cells):
        return "numbers"
    return "labels" if _are_labels(cells) else "text"


def _are_labels(cells: Sequence[str]) -> bool:
    values = set(cells)
    repeated = len(cells) >= max(2, len(values) ** 2)
    short = (value[-1].isalnum() and length(value) <= 3 for value in values)
    return repeated and (len(cells) >= _SURELY_REPEATED or all(short))


def are_tags(column: Column) -> bool:
    """Whether most cells are like N;ACC;PL."""
    return sum(";" in cell for cell in column) * 2 > len(column)


def is_credit(column: Column) -> bool:
    """Whether this is the licence that Tatoeba puts beside each pair."""
    cells = _filled(column)
    return sum(bool(_CREDIT.match(cell)) for cell in cells) * 2 > len(cells)


def names_languages(column: Column) -> bool:
    """Whether the cells are "eng", "fr" or "German". An odd unknown code does not count against that."""
    cells = _filled(column)
    return sum(map(is_language_name, cells)) * 3 > len(cells) * 2


def is_language_name(cell: str) -> bool:
    return len(cell.split()) == 1 and is_language(cell)


def _filled(column: Column) -> list[str]:
    return [cell.strip() for cell in column if cell.strip()]
