"""Pairs from rows of cells. A row that has more cells than it should is refused, as its text has shifted."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import mode

from seq2lab.data.pairs import Pair
from seq2lab.data.readers.cells import Column, is_credit, kinds_of
from seq2lab.data.readers.header import Row, columns_of, only_counts, take_header
from seq2lab.data.readers.layout import Layout, named_layout, unnamed_layout
from seq2lab.data.readers.request import SAMPLE, Direction, Request, setting
from seq2lab.errors import UserError


def table_pairs(request: Request, rows: Iterable[Row], punctuated: bool = False) -> Iterator[Pair]:
    """`punctuated` says that a comma or the like divided the cells, which a sentence may hold too."""
    rows = (row for row in rows if any(map(str.strip, row[1])))
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return
    header, sample = take_header(request, sample)
    sample = [row for row in sample if row[1] != header]  # files joined with `cat` repeat it
    if not sample:
        return
    usual = _usual_width(sample)
    columns = columns_of(sample, len(header) or usual)
    by_number = not header or request.number(0) is not None
    names = [str(i + 1) if by_number else header[i].strip() for i in range(len(columns))]
    layout = _layout(request, header, columns)
    layout.check_scripts(request, [line for line, _ in sample], columns, names)

    used = max(*layout.texts, *layout.languages) + 1
    width = _filled_width(header, columns, used) if punctuated else len(columns)
    most = max(usual, len(columns))
    ragged = bool(request.columns) and not header
    for line, cells in chain(sample, rows):
        if cells == header:
            continue
        if len(cells) > width and not ragged:
            # Where rows have a column for notes, a split sentence spills into it and leaves the end blank.
            spilt = len(cells) > most and usual > used
            if any(map(str.strip, cells[used if spilt else width :])):
                raise _too_wide(request, line, len(cells), width, bool(header))
        cells += [""] * (used - len(cells))
        yield Pair(*layout.sides(request, line, cells), line)


def _layout(request: Request, header: list[str], columns: Sequence[Column]) -> Layout:
    names = header or [str(i + 1) for i in range(len(columns))]
    if not request.columns and only_counts(names):
        return unnamed_layout(request, columns)
    layout = named_layout(request, names, columns)
    if layout is None:
        raise request.missing(names)
    if not request.columns and not layout.languages:
        request.directions.append(Direction(request.path, layout.texts[0] > layout.texts[1], "header"))
    return layout


def _usual_width(rows: Sequence[Row]) -> int:
    """Rows may lack a translation, but a stray tab does not make a table of a list of sentences."""
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    return mode(widths) if len(widths) * 3 >= len(rows) else 1


def _filled_width(header: Sequence[str], columns: Sequence[Column], used: int) -> int:
    """The width without nameless columns at the end, where text can only be the rest of a split sentence."""
    kinds = kinds_of(columns)
    for index in reversed(range(used, len(columns))):
        named = bool(header and header[index].strip())
        if named or kinds[index] in ("numbers", "labels") or is_credit(columns[index]):
            return index + 1
    return used


def _too_wide(request: Request, line: int, cells: int, width: int, has_header: bool) -> UserError:
    notes = "name their column in the header" if has_header else f"add {setting('SOURCE', 'TARGET')}"
    return UserError(
        f"{request.path}, line {line} has {cells} cells where the table has {width}. If a sentence holds "
        f"the separator, put it in double quotes or take the separator out. If the extra cells are only "
        f"notes, {notes}."
    )
