"""Pairs from a user's files. A reader for each format yields rows of named cells; `columns` picks two."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from seq2lab.data.compression import WORKBOOKS, extension, split_part
from seq2lab.data.lines import read_parallel
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.columns import pick_pairs
from seq2lab.data.readers.delimited import read_delimited
from seq2lab.data.readers.direction import Direction, check_files, must_turn
from seq2lab.data.readers.json_records import read_json
from seq2lab.data.readers.locations import Shard
from seq2lab.data.readers.memories import read_tmx, read_xliff
from seq2lab.data.readers.parquet import read_parquet
from seq2lab.data.readers.po import read_po
from seq2lab.data.readers.request import SAMPLE, Request, Row
from seq2lab.data.readers.wmt import read_wmt
from seq2lab.data.readers.workbook import read_workbook
from seq2lab.data.readers.xml_units import root_tag
from seq2lab.errors import UserError

_READERS: dict[str, Callable[[Request], Iterator[Row]]] = {
    ".tmx": read_tmx,
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".po", ".pot"), read_po),
    **dict.fromkeys((".sgm", ".sgml"), read_wmt),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), read_xliff),
    **dict.fromkeys(WORKBOOKS, read_workbook),
}
_MOST_OPEN = 32  # shards that stay open; a system allows a process only so many files


def read_shards(request: Request, shards: Sequence[Shard]) -> list[Iterator[Pair]]:
    """The uncleaned pairs of each shard. A table too small to show its direction follows the rest."""
    parts, directions = [], []
    for number, shard in enumerate(shards):
        pairs, direction = _open(request, shard)
        parts.append(pairs if number < _MOST_OPEN else _reopen(request, shard))
        directions.append(direction)
    known = list(filter(None, directions))
    return [
        map(Pair.turned, pairs) if direction and must_turn(request, direction, known) else pairs
        for pairs, direction in zip(parts, directions, strict=True)
    ]


def _open(request: Request, shard: Shard) -> tuple[Iterator[Pair], Direction | None]:
    """Read the first rows, by which the layout is settled."""
    request, direction = replace(request, path=shard[0]), None
    if len(shard) == 2:
        if request.tags_column is not None:
            raise UserError("data.features_column needs a table, and two aligned files have no third column.")
        rows = enumerate(read_parallel(shard, request.encoding, request.most_characters), 1)
        pairs: Iterator[Pair] = (Pair(source, target, line) for line, (source, target) in rows)
        first = list(islice(pairs, SAMPLE))
        check_files(request, shard, first)
    else:
        pairs, direction = pick_pairs(request, _rows(request))
        first = list(islice(pairs, 1))
    if not first:
        held = "sentence pairs" if request.kind == "sentences" else "pairs"
        raise UserError(f"{request.path} has no {held}. Check that it was saved or exported whole.")
    return chain(first, pairs), direction


def _reopen(request: Request, shard: Shard) -> Iterator[Pair]:
    yield from _open(request, shard)[0]


def _rows(request: Request) -> Iterator[Row]:
    """The rows of a table in any format, with all their cells."""
    kind = extension(split_part(request.path)[0])
    if kind == ".xml":
        return {"tmx": read_tmx, "xliff": read_xliff}.get(root_tag(request), read_wmt)(request)
    return _READERS.get(kind, read_delimited)(request)
