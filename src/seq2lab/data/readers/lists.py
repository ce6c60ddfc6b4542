"""The one way to read a cell: as a text, or as a list of texts, even a list that was saved as text."""

import ast
import json
import re
from contextlib import suppress

from seq2lab.data.lines import BOM

_STRING = r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\""""
_TOKEN = re.compile(rf"{_STRING}|[\[\]()]")
# Unlike ("Hello"), a tuple has a comma. NumPy writes a list without any.
_WRITTEN_LIST = re.compile(rf"\s*(?=\[|\((?:{_STRING}),)(?:{_STRING}|[\[\]()\s,]|None|nan|null)+")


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
    if isinstance(cell, str) and not is_written_list(cell):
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
