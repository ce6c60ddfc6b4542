"""Sentence pairs from a user's files. Each format has a module; the file's extension chooses it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from seq2lab.data.compression import on_disk
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.aligned import read_aligned
from seq2lab.data.readers.delimited import read_csv, read_tsv
from seq2lab.data.readers.direction import must_turn
from seq2lab.data.readers.json_records import read_json
from seq2lab.data.readers.locations import expand, expand_files, find_files
from seq2lab.data.readers.parquet import read_parquet
from seq2lab.data.readers.request import Request, extension
from seq2lab.data.readers.tmx import read_tmx
from seq2lab.errors import UserError

__all__ = ["Location", "corpus_files", "expand", "expand_files", "read_pairs", "read_together"]

_READERS: dict[str, Callable[[Request], Iterator[Pair]]] = {
    ".csv": read_csv,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    ".tmx": read_tmx,
    ".xml": read_tmx,
}
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")

# A table, an archive or a prefix; or two aligned files, the source's first.
Location = Path | tuple[Path, Path]


def corpus_files(
    location: Location, source_lang: str, target_lang: str, *, autoencode: bool = False
) -> list[Path]:
    """The files on disk that `read_pairs` reads: one table or archive, or a source file and a target file."""
    _, files = _locate(location, source_lang, target_lang, None, "utf-8", autoencode)
    return list(map(on_disk, files))


def read_pairs(
    location: Location,
    source_lang: str,
    target_lang: str,
    columns: Sequence[str | int] | None = None,
    encoding: str = "utf-8",
    *,
    autoencode: bool = False,
) -> Iterator[Pair]:
    """The pairs of a table or of two aligned files, uncleaned and unfiltered.

    `columns` are a table's source and target column, by name or by number from 1. Aligned files ignore it,
    so that one run can mix both kinds of corpus. With `autoencode`, one column or file may be both sides.
    """
    yield from _open(*_locate(location, source_lang, target_lang, columns, encoding, autoencode))


def read_together(
    locations: Sequence[Location],
    source_lang: str,
    target_lang: str,
    columns: Sequence[str | int] | None = None,
    encoding: str = "utf-8",
    *,
    autoencode: bool = False,
) -> list[Iterator[Pair]]:
    """`read_pairs` for each part of one corpus. A table too small to show its direction follows the rest."""
    located = [_locate(each, source_lang, target_lang, columns, encoding, autoencode) for each in locations]
    requests, parts = [request for request, _ in located], [_open(*each) for each in located]
    directions = [direction for request in requests for direction in request.directions]
    return [
        (Pair(target, source, line) for source, target, line in pairs)
        if must_turn(request, directions)
        else pairs
        for request, pairs in zip(requests, parts, strict=True)
    ]


def _locate(
    location: Location,
    source_lang: str,
    target_lang: str,
    columns: Sequence[str | int] | None,
    encoding: str,
    autoencode: bool,
) -> tuple[Request, list[Path]]:
    path = location[0] if isinstance(location, tuple) else location
    request = Request(path, source_lang, target_lang, tuple(columns or ()), encoding, autoencode)
    files = list(location) if isinstance(location, tuple) else find_files(request)
    return replace(request, path=files[0]), files


def _open(request: Request, files: list[Path]) -> Iterator[Pair]:
    """Read as far as the first pair, by which the layout is settled."""
    path = request.path
    kind = extension(path)
    if len(files) == 2:
        pairs = read_aligned(request, files)
    elif kind in _SPREADSHEETS:
        raise UserError(f"{path} is a workbook. Save the sheet as CSV UTF-8, and name that file.")
    else:
        pairs = _READERS.get(kind, read_tsv)(request)
    first = next(pairs, None)
    if first is None:
        raise UserError(f"{path} has no sentence pairs. Check that it was saved or exported whole.")
    return chain([first], pairs)
