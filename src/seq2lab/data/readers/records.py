"""Pairs from records, whose fields have names: JSON objects, Parquet rows and TMX units."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

from seq2lab.data.lines import BOM, MAX_LINE_CHARS, printable, too_long
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.cells import kinds_of
from seq2lab.data.readers.layout import is_id, named_layout
from seq2lab.data.readers.request import SAMPLE, SIDES, Request, fold
from seq2lab.errors import UserError

Record = tuple[int, dict[str, object]]  # its line and its fields


def record_pairs(request: Request, records: Iterable[Record]) -> Iterator[Pair]:
    """Records need not all have the same fields. One that lacks a side is blank on that side.

    The first records fix the two keys. Only another spelling of a language may stand in for one, as in a
    memory that has en-US in some units and en-GB in others.
    """
    records = (record for record in records if any(record[1].values()))
    sample = list(islice(records, SAMPLE))
    if not sample:
        return
    seen = list(dict.fromkeys(name for _, fields in sample for name in fields))
    others = _other_varieties(request, seen)
    names = _one_spelling(request, sample, [name for name in seen if name not in others])
    columns = [[_cell(fields.get(name)) for _, fields in sample] for name in names]
    layout = named_layout(request, names, columns)
    if layout:
        layout.check_scripts(request, [line for line, _ in sample], columns, names)
        fixed, others = [names[i] for i in layout.texts], others | set(names)
    else:
        fixed = []
        others |= {name for name, kind in zip(names, kinds_of(columns), strict=True) if is_id(name, kind)}

    @lru_cache(maxsize=256)
    def keys(present: tuple[str, ...]) -> list[str | None]:
        if fixed and all(key in present for key in fixed):
            return list(fixed)
        spellings = [n for n in present if n not in others and any(request.is_named(n, s) for s in SIDES)]
        found = [None if i is None else spellings[i] for i in request.find(spellings)]
        return [fixed[side] if fixed and fixed[side] in present else found[side] for side in SIDES]

    complete = bool(layout)
    for line, fields in chain(sample, records):
        both = keys(tuple(fields))
        complete = complete or None not in both
        source, target = ("" if key is None else _text(request, line, key, fields[key]) for key in both)
        if layout and layout.languages:
            source, target = layout.sides(request, line, [_cell(fields.get(name)) for name in names])
        yield Pair(source, target, line)
    if not complete:  # only now, as a memory of many languages may have these two near its end
        raise request.missing(seen)


def _one_spelling(request: Request, sample: Sequence[Record], names: list[str]) -> list[str]:
    """Names for one language compete only if a record has them together. Others are spellings of it."""
    shapes = dict.fromkeys(tuple(fields) for _, fields in sample)
    spellings: set[str] = set()
    kept: set[str] = set()
    for side in SIDES:
        own = {name for name in names if request.is_named(name, side)}
        spellings |= own
        kept |= max((own.intersection(shape) for shape in shapes), key=len)
    return [name for name in names if name in kept or name not in spellings]


def _other_varieties(request: Request, names: list[str]) -> set[str]:
    """Where zh-CN is asked for and the file has it, zh-TW must not stand in for it in any record."""
    asked = {fold(code) for code in request.languages}
    leaves = {name: fold(name).rpartition(".")[2] for name in names}
    regional = tuple(code.partition("-")[0] + "-" for code in asked & set(leaves.values()) if "-" in code)
    others = {name for name, leaf in leaves.items() if leaf.startswith(regional) and leaf not in asked}
    return set() if request.columns else others


def _cell(value: object) -> str:
    return "" if value is None or isinstance(value, list | dict | bytes) else str(value).lstrip(BOM)


def _text(request: Request, line: int, key: str, value: object) -> str:
    if isinstance(value, list | dict | bytes):
        raise UserError(f"{request.path}, line {line}: {printable(key)} is not text. Give it one sentence.")
    text = _cell(value)
    if len(text) > MAX_LINE_CHARS:
        raise too_long(f"{request.path}, line {line}")
    return text
