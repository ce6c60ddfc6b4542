"""JSON and JSON Lines. One reader takes both, since files are often named for the one and hold the other."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from seq2lab.data.compression import MAX_WHOLE_BYTES, too_large
from seq2lab.data.lines import BLOCK_CHARS, read_blocks
from seq2lab.data.readers.grid import named_rows
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request, Row
from seq2lab.errors import UserError

_STREAM = "Save the records as JSON Lines, or as one list."
_GAP = re.compile("[\\s,\ufeff]+")
_LIST_START, _LIST_END = re.compile(r"\[\s*[\[{\]]"), re.compile("]")  # of a list of records


def read_json(request: Request) -> Iterator[Row]:
    records = _records(request)
    first = list(islice(records, 1))
    records = chain(first, records)
    if first and isinstance(first[0][1], list):
        return named_rows(request, ((line, _cells(request, line, item)) for line, item in records))
    return ((line, _fields(request, line, item)) for line, item in records)


def _records(request: Request) -> Iterator[tuple[int, Any]]:
    """Each record with its line. Records that share a line are counted on from it."""
    values = json_values(request, MAX_WHOLE_BYTES)
    first = list(islice(values, 2))
    number = 0
    for line, value, in_list in chain(first, values):
        # Only a file that is a single object can be a wrapping, and not a record.
        for item in _unwrap(request, value) if len(first) == 1 and not in_list else [value]:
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
            raise UserError(f"{request.path} is not aligned: {sizes}. Each list needs every pair.")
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
    example = json.dumps(dict.fromkeys(request.endings, "..."))
    return UserError(f"{request.path}, line {line} is not a pair. Write each as an object: {example}.")


def json_values(
    request: Request, limit: int, object_hook: Callable[[dict[str, Any]], Any] | None = None
) -> Iterator[tuple[int, Any, bool]]:
    """Streams a file's values or the items of its outermost list: the line, the value, and which it is.

    Each may be `limit` characters long.
    """
    # Numbers keep their spelling, and the NaN that pandas writes for an empty cell is blank.
    decoder = json.JSONDecoder(
        object_hook=object_hook, parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
    )
    blocks = read_blocks(request.path, request.encoding)
    text, start, line, in_list = "", 0, 1, False
    while True:
        if len(text) - start < BLOCK_CHARS // 2:
            text, start = text[start:] + next(blocks, ""), 0
        if not text:
            break
        if gap := _GAP.match(text, start):
            end = gap.end()
        elif (_LIST_END if in_list else _LIST_START).match(text, start):
            in_list, end = not in_list, start + 1
        else:
            try:
                value, end = decoder.raw_decode(text, start)
            except (json.JSONDecodeError, RecursionError):  # the value may only be longer than the text
                text, start = "".join([text[start:], *islice(blocks, limit // BLOCK_CHARS)]), 0
                value, end = _long_value(request, line, text, decoder, limit)
            yield line, value, in_list
        line, start = line + text.count("\n", start, end), end
    if in_list:
        raise _invalid(request, line, "the list is not closed, so the file may be cut short")


def _long_value(
    request: Request, line: int, text: str, decoder: json.JSONDecoder, limit: int
) -> tuple[Any, int]:
    """The value that `text` starts with, and where it ends. The text reaches the limit or the file's end."""
    try:
        return decoder.raw_decode(text)
    except RecursionError:
        raise _invalid(request, line, "it is nested too deeply") from None
    except MemoryError:  # tiny records take thirty times their size
        raise UserError(f"{request.path}, line {line} does not fit in memory. {_STREAM}") from None
    except json.JSONDecodeError as error:
        goes_on = error.msg.startswith("Unterminated") or error.pos > limit
        if goes_on and len(text) > limit:
            raise too_large(f"{request.path}, line {line}: this JSON value", _STREAM, limit) from None
        reason = error.msg.lower().removesuffix(" starting at")
        raise _invalid(request, line + error.lineno - 1, reason) from None


def _invalid(request: Request, line: int, reason: str) -> UserError:
    return UserError(f"{request.path}, line {line} is not valid JSON: {reason}. Correct or remove it.")
