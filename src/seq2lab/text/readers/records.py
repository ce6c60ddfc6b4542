"""Pairs from records, whose fields have names: JSON objects, Parquet rows and TMX units."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice

from seq2lab.errors import UserError
from seq2lab.text.lines import BOM, MAX_LINE_CHARS, printable, too_long
from seq2lab.text.pairs import Pair
from seq2lab.text.readers.direction import check_scripts
from seq2lab.text.readers.request import SAMPLE, SIDES, Request, fold

Record = tuple[int, dict[str, object]]  # its line and its fields


def record_pairs(request: Request, records: Iterable[Record]) -> Iterator[Pair]:
    """Records need not all have the same fields. One that lacks a side is blank on that side."""
    records = (record for record in records if any(record[1].values()))
    sample = list(islice(records, SAMPLE))
    if not sample:
        return
    names = list(dict.fromkeys(name for _, fields in sample for name in fields))
    named = _numbers_as_names(request, names)
    others = _other_varieties(request, names)

    @lru_cache(maxsize=256)
    def keys(present: tuple[str, ...]) -> list[str | None]:
        present = tuple(name for name in present if name not in others)
        return [None if i is None else present[i] for i in named.find(present)]

    found = next((both for _, fields in sample if None not in (both := keys(tuple(fields)))), None)
    if found:
        columns = [
            [text for _, fields in sample if isinstance(text := fields.get(name), str)] for name in names
        ]
        check_scripts(request, columns, names, [names.index(str(key)) for key in found])
    for line, fields in chain(sample, records):
        both = keys(tuple(fields))
        found = found or (None if None in both else both)
        source, target = ("" if key is None else _text(request, line, key, fields[key]) for key in both)
        yield Pair(source, target, line)
    if not found:  # only now, as a memory of many languages may have these two near its end
        raise request.missing(names)


def _numbers_as_names(request: Request, names: list[str]) -> Request:
    """Fields may change places from one record to the next, so a number means a place in the first."""
    if all(request.number(side) is None for side in SIDES):
        return request
    source, target = request.find(names)
    if source is None or target is None:
        raise request.missing(names)
    return replace(request, columns=(names[source], names[target]), by_name=True)


def _other_varieties(request: Request, names: list[str]) -> set[str]:
    """Where zh-CN is asked for and the file has it, zh-TW must not stand in for it in any record."""
    asked = {fold(code) for code in request.languages}
    leaves = {name: fold(name).rpartition(".")[2] for name in names}
    regional = tuple(code.partition("-")[0] + "-" for code in asked & set(leaves.values()) if "-" in code)
    others = {name for name, leaf in leaves.items() if leaf.startswith(regional) and leaf not in asked}
    return set() if request.columns else others


def _text(request: Request, line: int, key: str, value: object) -> str:
    if isinstance(value, list | dict | bytes):
        raise UserError(f"{request.path}, line {line}: {printable(key)} is not text. Give it one sentence.")
    text = "" if value is None else str(value)
    if len(text) > MAX_LINE_CHARS:
        raise too_long(f"{request.path}, line {line}")
    return text.lstrip(BOM)
