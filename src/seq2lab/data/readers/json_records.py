"""JSON and JSON Lines. One reader takes both, since files are often named for the one and hold the other."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from seq2lab.data.compression import MAX_WHOLE_BYTES, open_bytes, too_large
from seq2lab.data.lines import MAX_LINE_CHARS, decode, too_long
from seq2lab.data.readers.grid import named_rows
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request, Row
from seq2lab.errors import UserError

_CHUNK = 1 << 16
_STREAM = "Save the records as JSON Lines, or as one list."
_GAP = re.compile("[\\s,\ufeff]*")
_LIST_OF_RECORDS = re.compile(r"\[\s*[\[{\]]")
# Numbers keep their spelling, and the NaN that pandas writes for an empty cell is blank.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_json(request: Request) -> Iterator[Row]:
    with open_bytes(request.path) as stream:
        text = decode(stream, str(request.path), request.encoding, _CHUNK)
        items = _items(request, _Scanner(request, text))
        first = next(items, None)
        if first is None:
            return
        items = chain([first], items)
        if isinstance(first[1], list):
            yield from named_rows(request, ((line, _cells(request, line, item)) for line, item in items))
        else:
            yield from ((line, _fields(request, line, item)) for line, item in items)


def _items(request: Request, scanner: "_Scanner") -> Iterator[tuple[int, Any]]:
    """Each record with its line. Records that share a line are counted on from it."""
    number = 0
    for line, value in scanner.values():
        # Only a file that is a single object can be a wrapping, and not a record.
        for item in _unwrap(request, value) if not number and scanner.at_end() else [value]:
            number = max(line, number + 1)
            if item is not None:
                yield number, item


def _unwrap(request: Request, value: Any) -> list[Any]:
    """The records in {"data": [...]}, {"en": [...], "fr": [...]} or pandas' {"en": {"0": ...}, ...}."""
    if not isinstance(value, dict):
        return [value]
    lists = {key: part for key, part in value.items() if isinstance(part, list) and part}
    tables = [key for key, part in lists.items() if isinstance(part[0], dict | list)]
    if len(tables) > 1:
        raise UserError(f"{request.path} holds several tables: {listing(tables)}. Save each to its own file.")
    if tables:
        header = [value["columns"]] if "columns" in lists and isinstance(lists[tables[0]][0], list) else []
        return header + lists[tables[0]]
    if len(lists) > 1 and None not in request.find(list(lists)):
        if len({len(part) for part in lists.values()}) > 1:
            sizes = listing([f"{key} has {len(part)}" for key, part in lists.items()])
            raise UserError(f"{request.path} is not aligned: {sizes}. Each list needs every sentence.")
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if len(value) > 1 and all(isinstance(part, dict) for part in value.values()):
        if None not in request.find(list(value)):
            rows = dict.fromkeys(row for part in value.values() for row in part)
            return [{key: part.get(row) for key, part in value.items()} for row in rows]
        return list(value.values())
    return [value]


def _fields(request: Request, line: int, item: Any) -> dict[str, object]:
    """A record's fields, with those of nested objects named as in "translation.en"."""
    if not isinstance(item, dict):
        raise _not_a_record(request, line)
    fields: dict[str, object] = {}
    for key, value in item.items():
        if isinstance(value, dict):
            fields.update((f"{key}.{name}", inner) for name, inner in _fields(request, line, value).items())
        else:
            fields[key] = value
    return fields


def _cells(request: Request, line: int, item: Any) -> list[str]:
    if not isinstance(item, list) or any(isinstance(cell, list | dict) for cell in item):
        raise _not_a_record(request, line)
    return ["" if cell is None else str(cell) for cell in item]


def _not_a_record(request: Request, line: int) -> UserError:
    example = json.dumps(dict.fromkeys(request.languages, "..."))
    return UserError(f"{request.path}, line {line} is not a pair. Write each as an object: {example}.")


class _Scanner:
    """The values of a file, or the items of its outermost list, holding only one in memory at a time."""

    def __init__(self, request: Request, text: Iterator[str]) -> None:
        self.request, self.text = request, text
        self.buffer, self.position, self.line = "", 0, 1

    def values(self) -> Iterator[tuple[int, Any]]:
        in_list = False
        while not self.at_end():
            if not in_list and _LIST_OF_RECORDS.match(self.buffer, self.position):
                in_list = True
                self._advance(self.position + 1)
            elif in_list and self.buffer[self.position] == "]":
                in_list = False
                self._advance(self.position + 1)
            else:
                yield self.line, self._value()
        if in_list:
            raise self._invalid(self.line, "the list is not closed, so the file may be cut short")

    def at_end(self) -> bool:
        """Skip to the next value, and say whether there is none."""
        while True:
            gap = _GAP.match(self.buffer, self.position)
            self._advance(gap.end() if gap else self.position)
            if len(self.buffer) - self.position > _CHUNK // 2 or not self._read_more():
                return self.position == len(self.buffer)

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.buffer, self.position)
            except RecursionError:
                raise self._invalid(self.line, "it is nested too deeply") from None
            except MemoryError:  # tiny records take thirty times their size
                raise UserError(
                    f"{self.request.path}, line {self.line} does not fit in memory. {_STREAM}"
                ) from None
            except json.JSONDecodeError as error:
                line = self.line + self.buffer.count("\n", self.position, error.pos)
                unread = len(self.buffer) - error.pos
                in_string = error.msg.startswith("Unterminated")
                if in_string and unread > MAX_LINE_CHARS * len(r"\ud83d\ude00"):
                    raise too_long(f"{self.request.path}, line {line}") from None
                # An error at the very end of the buffer may only mean that the value goes on.
                if not ((in_string or unread < 20) and self._read_more()):
                    raise self._invalid(line, error.msg.lower().removesuffix(" starting at")) from None
            else:
                self._advance(end)
                return value

    def _advance(self, position: int) -> None:
        self.line += self.buffer.count("\n", self.position, position)
        self.position = position

    def _read_more(self) -> bool:
        held = len(self.buffer) - self.position
        if held > MAX_WHOLE_BYTES:
            where = f"{self.request.path}, line {self.line}: this JSON value"
            raise too_large(where, _STREAM)
        # Doubling keeps the retries on a large value linear.
        wanted, more = max(_CHUNK, min(held, MAX_WHOLE_BYTES - held)), []
        while wanted > 0 and (piece := next(self.text, "")):
            more.append(piece)
            wanted -= len(piece)
        if more:
            self.buffer, self.position = "".join([self.buffer[self.position :], *more]), 0
        return bool(more)

    def _invalid(self, line: int, reason: str) -> UserError:
        return UserError(
            f"{self.request.path}, line {line} is not valid JSON: {reason}. Correct or remove it."
        )
