"""TSV and CSV: finds the separator, and whether quotation marks are syntax or part of the sentences."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from seq2lab.data.formats import MARKED_PAIR, format_of
from seq2lab.data.lines import read_lines, too_long
from seq2lab.data.readers import lexicon
from seq2lab.data.readers.grid import TITLE_ROWS, GridRow, named_rows, names_both_sides
from seq2lab.data.readers.markup import refuse_markup
from seq2lab.data.readers.request import SAMPLE, Request, Row
from seq2lab.errors import UserError

_HEAD = 200  # lines that show the layout
_SEPARATORS = "\t;|,"  # in a tie, the one that sentences hold least often wins
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*)"(?![^\t\n])')


def read_delimited(request: Request, separator: str = "") -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), request.most_characters + 1))
    rest = read_lines(request.path, request.encoding, request.most_characters)
    if request.task.has_symbols:
        rest = lexicon.without_comments(request, rest)
    head = list(islice(rest, _HEAD))
    refuse_markup(request, head)
    filled = [line for line in head if line.strip()]
    if sum(bool(MARKED_PAIR.fullmatch(line)) for line in filled) * 2 > len(filled):
        return _marked_rows(request, chain(head, rest))
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\W*', head[0], re.I)):  # Excel's convention
        separator, head[0] = declared[1], ""
    elif not separator:
        separator = _find_separator(request, head)
    lines = chain(head, rest)
    if request.task.has_symbols and separator == "\t" and lexicon.is_spaced_lexicon(head):
        return named_rows(request, enumerate(lexicon.spaced_rows(head, lines), 1))
    rows = _tab_rows(request, lines) if separator == "\t" else _quoted_rows(request, lines, separator, 1)
    return named_rows(request, rows, punctuated=separator != "\t")


def _marked_rows(request: Request, lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if found := MARKED_PAIR.fullmatch(line):
            yield number, {"source": found[1].strip(), "target": found[2].strip()}
        elif line.strip():
            raise UserError(
                f"{request.path}, line {number} lacks the marks that other lines have before a source and a "
                "target, such as IN: and OUT:. Add them, or remove the line."
            )


def _find_separator(request: Request, head: list[str]) -> str:
    """Outside a .csv file, commas separate only under a header that says so: sentences are full of them."""
    evenness, separators = {}, list(_SEPARATORS)
    if request.task.has_symbols:  # in Haus,Häuser,N;DAT;PL, the one that ends the first word wins a tie
        separators.sort(key=lambda each: sum(len(line.partition(each)[0]) for line in head))
    for separator in separators:
        rows: list[list[str]] = []
        with suppress(csv.Error):  # the reading proper reports it, if this is the separator
            parsed = csv.reader(map(_for_csv, head), delimiter=separator, skipinitialspace=True)
            rows.extend(cells for cells in parsed if any(cells))
        split = [cells for cells in rows if len(cells) > 1]
        if any(names_both_sides(request, cells) for cells in split[:TITLE_ROWS]):
            return separator
        evenness[separator] = max(Counter(map(len, split)).values(), default=0) / (len(rows) or 1)
    return max(evenness, key=evenness.__getitem__) if format_of(request.path) == "csv" else "\t"


def _quoted_rows(request: Request, lines: Iterable[str], separator: str, first: int) -> Iterator[GridRow]:
    # Strict, because a lenient reader lets one stray quotation mark swallow the rows after it.
    reader = csv.reader(map(_for_csv, lines), delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            if max(map(len, cells), default=0) > request.most_characters:
                raise too_long(f"{request.path}, line {line}", request.most_characters)
            yield line, cells
            line = first + reader.line_num
    except csv.Error:
        raise UserError(
            f"{request.path}, line {line}: a quotation mark opens a cell but does not close it at its end. "
            'Put the whole cell in quotes and double those inside it: "She said ""no""."'
        ) from None


def _for_csv(line: str) -> str:
    """The csv module ends a row at a lone CR, and before Python 3.11 it refuses NUL."""
    return line.replace("\r", " ").replace("\0", " ") + "\n"


def _tab_rows(request: Request, lines: Iterator[str]) -> Iterator[GridRow]:
    """Corpora leave quotation marks as they are; spreadsheets and pandas quote as in CSV."""
    first, quoted = 1, None
    while block := list(islice(lines, SAMPLE)):
        if quoted is None:
            if sum(line.count('"') for line in block) % 2:  # the block may end inside a cell
                block += islice(lines, 50)
            quoted = _uses_quoting(block)
        if quoted:
            yield from _quoted_rows(request, chain(block, lines), "\t", first)
            return
        yield from enumerate((line.split("\t") for line in block), first)
        first += len(block)


def _uses_quoting(block: list[str]) -> bool | None:
    """Whether a program that quotes cells wrote these tab-separated lines; None if they do not show it."""
    text = "\n".join(block)
    if '"' not in text:
        return None
    cells, outside = _QUOTED_CELL.findall(text), _QUOTED_CELL.sub("", text)
    if '"' in outside:  # such a program would have quoted that cell
        return False
    if any('""' in cell for cell in cells) or not any(map(str.isalpha, outside)):
        return True
    if any("\t" in cell or "\n" in cell for cell in cells):
        # Or a quotation that runs over several sentences. Then the lines are even as they stand.
        return len({line.count("\t") for line in block if line.strip()}) > 1
    # Excel also quotes every cell that has a comma.
    return True if "," not in outside and all("," in cell for cell in cells) else None
