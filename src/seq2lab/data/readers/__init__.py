"""Pairs from a user's files. A reader for each format yields rows of named cells; `columns` picks two."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from seq2lab.data.compression import WORKBOOKS, extension, split_part
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.aligned import read_aligned
from seq2lab.data.readers.columns import pick_pairs
from seq2lab.data.readers.delimited import read_delimited
from seq2lab.data.readers.direction import must_turn
from seq2lab.data.readers.json_records import read_json
from seq2lab.data.readers.locations import check_two_files, expand, expand_files, find_files
from seq2lab.data.readers.memories import read_tmx, read_xliff
from seq2lab.data.readers.parquet import read_parquet
from seq2lab.data.readers.po import read_po
from seq2lab.data.readers.request import Request, Row
from seq2lab.data.readers.wmt import read_wmt
from seq2lab.data.readers.workbook import read_workbook
from seq2lab.data.readers.xml_units import root_tag
from seq2lab.errors import UserError

__all__ = ["Location", "Request", "corpus_files", "expand", "expand_files", "read_pairs", "read_together"]

_READERS: dict[str, Callable[[Request], Iterator[Row]]] = {
    ".tmx": read_tmx,
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".po", ".pot"), read_po),
    **dict.fromkeys((".sgm", ".sgml"), read_wmt),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), read_xliff),
    **dict.fromkeys(WORKBOOKS, read_workbook),
}
_MOST_OPEN = 32  # parts of a corpus that stay open; a system allows a process only so many files

# A table, an archive or a prefix; or two aligned files, the source's first.
Location = Path | tuple[Path, Path]


def corpus_files(location: Location, source_lang: str, target_lang: str, **settings: Any) -> list[Path]:
    """What `read_pairs` reads: one table, or a source file and a target file."""
    return _locate(location, source_lang, target_lang, settings)[1]


def read_pairs(location: Location, source_lang: str, target_lang: str, **settings: Any) -> Iterator[Pair]:
    """The pairs of a table or of two aligned files, uncleaned. `settings` are a `Request`'s."""
    yield from _open(*_locate(location, source_lang, target_lang, settings))


def read_together(
    locations: Sequence[Location], source_lang: str, target_lang: str, **settings: Any
) -> list[Iterator[Pair]]:
    """`read_pairs` for each part of one corpus. A table too small to show its direction follows the rest."""
    located = [_locate(each, source_lang, target_lang, settings) for each in locations]
    parts = []
    for number, (request, files) in enumerate(located):
        pairs = _open(request, files)
        parts.append((request, pairs if number < _MOST_OPEN else _reopen(request, files)))
    directions = [direction for request, _ in parts for direction in request.directions]
    return [map(Pair.turned, pairs) if must_turn(request, directions) else pairs for request, pairs in parts]


def _rows(request: Request) -> Iterator[Row]:
    """The rows of a table in any format, with all their cells."""
    kind = extension(split_part(request.path)[0])
    if kind == ".xml":
        return {"tmx": read_tmx, "xliff": read_xliff}.get(root_tag(request), read_wmt)(request)
    return _READERS.get(kind, read_delimited)(request)


def _locate(
    location: Location, source_lang: str, target_lang: str, settings: dict[str, Any]
) -> tuple[Request, list[Path]]:
    if isinstance(location, tuple):
        request = Request(location[0], source_lang, target_lang, **settings)
        check_two_files(request, *location)
        return request, list(location)
    request = Request(location, source_lang, target_lang, **settings)
    files = find_files(request)
    return replace(request, path=files[0]), files


def _reopen(request: Request, files: list[Path]) -> Iterator[Pair]:
    yield from _open(replace(request, directions=[]), files)


def _open(request: Request, files: list[Path]) -> Iterator[Pair]:
    """Read as far as the first pair, by which the layout is settled."""
    pairs = read_aligned(request, files) if len(files) == 2 else pick_pairs(request, _rows(request))
    first = next(pairs, None)
    if first is None:
        raise UserError(f"{request.path} has no sentence pairs. Check that it was saved or exported whole.")
    return chain([first], pairs)
