"""Pairs from a user's files. A reader for each format yields rows of named cells; `columns` picks two."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TypeVar

from seq2lab.data.formats import format_of
from seq2lab.data.lines import read_parallel
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.cells import shown
from seq2lab.data.readers.delimited import read_delimited
from seq2lab.data.readers.direction import check_files, must_turn
from seq2lab.data.readers.json_records import read_json
from seq2lab.data.readers.layout import Layout
from seq2lab.data.readers.locations import Shard
from seq2lab.data.readers.markup import read_tmx, read_wmt, read_xliff, read_xml
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.parquet import read_parquet
from seq2lab.data.readers.po import read_po
from seq2lab.data.readers.request import SAMPLE, Request, Row
from seq2lab.data.readers.split_column import SPLIT_NAMES, Parts, split_name, split_of
from seq2lab.data.readers.workbook import read_workbook
from seq2lab.errors import UserError

T = TypeVar("T")
Reader = Callable[[Request], Iterator[Row]]

_MOST_OPEN = 32  # shards that stay open; a system allows a process only so many files

READERS: dict[str, Reader] = {  # for each of the formats in data/formats.py
    "text": read_delimited,
    "csv": read_delimited,
    "json": read_json,
    "parquet": read_parquet,
    "po": read_po,
    "sgml": read_wmt,
    "tmx": read_tmx,
    "xliff": read_xliff,
    "xml": read_xml,
    "workbook": read_workbook,
}


def read_rows(request: Request, readers: Mapping[str, Reader] = READERS) -> Iterator[Row]:
    """The rows of a table in any format that are not empty, with all their cells."""
    return (row for row in readers[format_of(request.path)](request) if any(row[1].values()))


def read_shards(request: Request, shards: Sequence[Shard]) -> list[Parts]:
    """The uncleaned pairs of each shard. A table too small to show its direction follows the rest."""
    opened = []
    for number, shard in enumerate(shards):
        parts, layout = _open(request, shard)
        if number >= _MOST_OPEN:
            parts = {split: _reopen(request, shard, split) for split in parts}
        opened.append((parts, layout))
    known = [layout.direction for _, layout in opened if layout and layout.direction]
    read: list[Parts] = []
    for parts, layout in opened:
        turn = bool(layout and layout.direction and must_turn(request, layout.direction, known))
        if layout:
            layout.note_columns(turn)
        read.append({split: map(Pair.turned, pairs) if turn else pairs for split, pairs in parts.items()})
    return read


def _open(request: Request, shard: Shard) -> tuple[Parts, Layout | None]:
    """A table's layout is settled by its first rows, and its splits by all. Aligned files have neither."""
    request = request.about(shard[0])
    if len(shard) == 2:
        return {"train": _aligned(request, shard)}, None
    rows = read_rows(request)
    layout = Layout(request, sample := _first(request, rows))
    rows = chain(sample, rows)
    if not layout.split:
        return {"train": layout.pairs(rows)}, layout
    if request.path.is_fifo():
        raise UserError(
            f"{request.path} is a pipe, and a table with splits is read twice. Save it as a file."
        )
    lines = {shown(cells.get(layout.split)): line for line, cells in rows}
    is_other = request.columns and not SPLIT_NAMES.keys() >= set(map(split_name, lines))
    if is_other and len(lines) > 1:
        request.note(f"column {layout.split} holds {listing(list(lines))}, and splits nothing", warn=True)
    if is_other or len(lines) == 1:
        return {"train": _part(request, layout, None)}, layout
    splits = {split_of(request, line, value) for value, line in lines.items()}
    request.note(f"column {layout.split.strip()} gives each row's split")
    return {name: _part(request, layout, name) for name in SPLIT_NAMES if name in splits}, layout


def _reopen(request: Request, shard: Shard, split: str) -> Iterator[Pair]:
    yield from _open(request, shard)[0][split]


def _part(request: Request, layout: Layout, split: str | None) -> Iterator[Pair]:
    yield from layout.pairs(
        (line, cells)
        for line, cells in read_rows(request)
        if split is None or split_of(request, line, cells.get(str(layout.split))) == split
    )


def _aligned(request: Request, files: Shard) -> Iterator[Pair]:
    if request.tags_column is not None:
        raise UserError("data.features_column needs a table, and two aligned files have no third column.")
    rows = read_parallel(files, request.encoding, request.most_characters, tags=request.task.has_symbols)
    pairs = (Pair(source, target, line) for line, (source, target) in enumerate(rows, 1))
    check_files(request, files, first := _first(request, pairs))
    for file, side in zip(files, ("sources", "targets"), strict=True):
        request.about(file).note(f"the {side}, one on each line")
    return chain(first, pairs)


def _first(request: Request, rows: Iterator[T]) -> list[T]:
    if not (first := list(islice(rows, SAMPLE))):
        held = "sentence pairs" if request.task.translates else "pairs"
        raise UserError(f"{request.path} has no {held}. Check that it was saved or exported whole.")
    return first
