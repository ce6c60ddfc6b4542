"""The one way to read a cell, as a text or a list of texts, and what a column holds by its first cells."""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from seq2lab.data.languages import is_language, length
from seq2lab.data.lines import BOM
from seq2lab.data.readers.request import Column, Row

_STRING = r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
_TOKEN = re.compile(rf"{_STRING}|[\[\]()]")
# Unlike ("Hello"), a tuple has a comma. NumPy writes a list without any.
_WRITTEN_LIST = re.compile(rf"\s*(?=\[|\((?:{_STRING}),)(?:{_STRING}|[\[\]()\s,]|None|nan|null)+")

Kind = Literal["text", "labels", "numbers", "blank"]

# Numbers, dates, identifiers such as "doc1:17" or "ted_talk", and addresses.
_NUMBER = re.compile(r"[\W\d_]*|(?=\S*[\d_])[!-~]+|https?://\S+")
_CREDIT = re.compile(r"CC[- ]?(BY|0)|Attribution:")
_SURELY_REPEATED = 20  # cells, from which on a few values are labels even if they read like sentences


def items(cell: object) -> list[object]:
    """The items of a cell's list, or else the cell alone."""
    cell = _as_list(cell.lstrip(BOM)) if isinstance(cell, str) else cell
    return cell if isinstance(cell, list) else [cell]


def texts(cell: object) -> list[str]:
    """A cell's text, or those in its list. A list within the list is one text, joined by spaces.

    Raises TypeError for a cell that holds an object or bytes.
    """
    return list(map(_joined, items(cell)))


def shown(cell: object) -> str:
    """A cell as one text, to judge its column by. It is blank if it holds no text."""
    if isinstance(cell, str) and not _WRITTEN_LIST.fullmatch(cell):
        return cell.lstrip(BOM)
    try:
        return " ".join(texts(cell))
    except TypeError:
        return ""


def is_written_list(cell: object) -> bool:
    return isinstance(cell, str) and bool(_WRITTEN_LIST.fullmatch(cell))


def _as_list(text: str) -> list[object] | str:
    """The list that JSON, Python or NumPy wrote as this text, as pandas does in CSV; or else the text."""
    if not is_written_list(text):
        return text
    opened: list[list[object]] = [[]]
    with suppress(SyntaxError, ValueError, IndexError):
        for token in _TOKEN.findall(text):
            if token in "[(":
                opened.append([])
            else:
                item = opened.pop() if token in "])" else _unquoted(token)
                opened[-1].append(item)
        [[whole]] = opened
        if isinstance(whole, list) and text.rstrip()[-1] in "])":
            return whole
    return text


def _unquoted(string: str) -> object:
    if "\\" not in string:
        return string[1:-1]
    try:
        return json.loads(string)
    except ValueError:
        return ast.literal_eval(string)


def _joined(item: object) -> str:
    if isinstance(item, list):
        return " ".join(map(_joined, item))
    if isinstance(item, dict | bytes):
        raise TypeError
    return "" if item is None or item != item else str(item)  # NaN is how pandas leaves a cell empty


def columns_of(sample: Sequence[Row]) -> dict[str, Column]:
    names = dict.fromkeys(name for _, cells in sample for name in cells)
    return {name: [shown(cells.get(name)) for _, cells in sample] for name in names}


def kinds_of(columns: Sequence[Column]) -> list[Kind]:
    """A row that only repeats another, under whatever id, does not make labels of its sentences."""
    kinds = [_kind(column) for column in columns]
    worded = [i for i, kind in enumerate(kinds) if kind == "text"]
    rows = set(zip(*(columns[i] for i in worded), strict=True))
    for i, column in zip(worded, zip(*rows, strict=True), strict=True):
        kinds[i] = "labels" if _are_labels(_filled(column)) else "text"
    return kinds


def _kind(column: Column) -> Kind:
    cells = _filled(column)
    if not cells:
        return "blank"
    return "numbers" if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) * 2 >= len(cells) else "text"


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
