"""Sentence pairs from a user's files. Each format has a module; the file's extension chooses it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from seq2lab.data.pairs import Pair
from seq2lab.data.readers.aligned import aligned_files, read_aligned
from seq2lab.data.readers.delimited import read_csv, read_tsv
from seq2lab.data.readers.direction import must_turn
from seq2lab.data.readers.json_records import read_json
from seq2lab.data.readers.parquet import read_parquet
from seq2lab.data.readers.request import Request, extension
from seq2lab.data.readers.tmx import read_tmx
from seq2lab.errors import UserError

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
_ARCHIVES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")


def corpus_files(path: Path, source_lang: str, target_lang: str) -> list[Path]:
    """The files that `read_pairs` reads: one table, or a source file and a target file."""
    return aligned_files(Request(path, source_lang, target_lang)) or [path]


def read_pairs(
    path: Path,
    source_lang: str,
    target_lang: str,
    columns: Sequence[str | int] | None = None,
    encoding: str = "utf-8",
) -> Iterator[Pair]:
    """The pairs of a table file, or of the aligned files PATH.LANG[.gz], uncleaned and unfiltered.

    `columns` are a table's source and target column, by name or by number from 1. Aligned files ignore it,
    so that one run can mix both kinds of corpus.
    """
    yield from _open(Request(path, source_lang, target_lang, tuple(columns or ()), encoding))


def read_together(
    paths: Sequence[Path],
    source_lang: str,
    target_lang: str,
    columns: Sequence[str | int] | None = None,
    encoding: str = "utf-8",
) -> list[Iterator[Pair]]:
    """`read_pairs` for each part of one corpus. A table too small to show its direction follows the rest."""
    requests = [Request(path, source_lang, target_lang, tuple(columns or ()), encoding) for path in paths]
    parts = [_open(request) for request in requests]
    directions = [direction for request in requests for direction in request.directions]
    return [
        (Pair(target, source, line) for source, target, line in pairs)
        if must_turn(request, directions)
        else pairs
        for request, pairs in zip(requests, parts, strict=True)
    ]


def _open(request: Request) -> Iterator[Pair]:
    """Read as far as the first pair, by which the layout is settled."""
    path = request.path
    kind = extension(path)
    if files := aligned_files(request):
        pairs = read_aligned(request, files)
    elif kind in _SPREADSHEETS:
        raise UserError(f"{path} is a workbook. Save the sheet as CSV UTF-8, and name that file.")
    elif kind in _ARCHIVES:
        raise UserError(
            f"{path} is an archive. Unpack it, and name the corpus inside. Only .gz is read as it is."
        )
    else:
        pairs = _READERS.get(kind, read_tsv)(request)
    first = next(pairs, None)
    if first is None:
        raise UserError(f"{path} has no sentence pairs. Check that it was saved or exported whole.")
    return chain([first], pairs)
