"""Pairs from rows of cells: finds the header if there is one, and the two columns."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import mode

from seq2lab.errors import UserError
from seq2lab.text.languages import is_language
from seq2lab.text.pairs import Pair
from seq2lab.text.readers.direction import Column, check_scripts, order
from seq2lab.text.readers.request import SAMPLE, SIDES, Request, is_heading, setting

log = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # its line and its cells

_TITLE_ROWS = 20  # at most this many above a header
# Numbers, dates, identifiers such as "doc1:17", and addresses.
_NOT_TEXT = re.compile(r"[\W\d_]*|(?=\S*\d)[!-~]+|https?://\S+")


def table_pairs(request: Request, rows: Iterable[Row]) -> Iterator[Pair]:
    rows = (row for row in rows if any(map(str.strip, row[1])))
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return
    header, sample = _take_header(request, sample)
    if not sample:
        return
    width = len(header) or _usual_width(sample)
    columns = [[cells[i] for _, cells in sample if i < len(cells)] for i in range(width)]
    source, target = _choose(request, header, columns)
    by_number = not header or request.number(0) is not None
    labels = [str(i + 1) for i in range(width)] if by_number else [name.strip() for name in header]
    check_scripts(request, columns, labels, (source, target))
    ragged = bool(request.columns) and not header
    for line, cells in chain(sample, rows):
        if len(cells) > width and not ragged and any(map(str.strip, cells[width:])):
            raise _too_wide(request, line, len(cells), width, bool(header))
        if cells != header:  # files joined with `cat` repeat it
            cells += [""] * (width - len(cells))
            yield Pair(cells[source], cells[target], line)


def find_header(request: Request, rows: Sequence[Row]) -> int | None:
    """The index of the row that names both columns."""
    by_name = request if None in map(request.number, SIDES) else replace(request, columns=())
    for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        try:
            if None not in by_name.find(cells):
                return index
        except UserError:  # several names fit: `_choose` says so, unless the columns go by number
            if sum(map(_is_name, cells)) > 2:
                return index
    return None


def _take_header(request: Request, sample: list[Row]) -> tuple[list[str], list[Row]]:
    """The header, empty if there is none, and the rows below it."""
    if _has_language_labels(sample):
        return [], sample
    index = find_header(request, sample)
    if index is None:
        index = next((i for i, (_, cells) in enumerate(sample) if sum(map(bool, cells)) > 1), 0)
        named = bool(request.columns) and None in map(request.number, SIDES)
        if not named and not _looks_like_header(sample[index:]):
            return [], sample
    line, header = sample[index]
    if index or request.number(0) is not None:
        log.info(f"{request.path}: line {line} is read as the header, and the pairs start below it.")
    return header, sample[index + 1 :]


def _has_language_labels(rows: Sequence[Row]) -> bool:
    """Whether every row names its languages, as in "eng, Hi., fra, Salut !", and so none is a header."""
    columns = zip(*(cells for _, cells in rows), strict=False)
    return len(rows) > 1 and sum(len(set(column)) == 1 and _is_name(column[0]) for column in columns) > 1


def _looks_like_header(rows: Sequence[Row]) -> bool:
    """Whether the first row names columns, though not the ones that were asked for."""
    cells = [cell.strip() for cell in rows[0][1]]
    below = [row[0].strip() for _, row in rows[1:]]
    over_numbers = len(below) > 1 and all(map(str.isdigit, below)) and not re.search(r"\d", cells[0])
    return sum(map(_is_name, cells)) >= min(2, len(cells)) or (over_numbers and len(cells) > 2)


def _is_name(cell: str) -> bool:
    cell = cell.strip()
    return is_heading(cell) or (len(cell.split()) == 1 and is_language(cell))


def _usual_width(rows: Sequence[Row]) -> int:
    """Rows may lack a translation, but a stray tab does not make a table of a list of sentences."""
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    return mode(widths) if len(widths) * 3 >= len(rows) else 1


def _choose(request: Request, header: list[str], columns: Sequence[Column]) -> tuple[int, int]:
    """The positions of the source and the target."""
    if header or request.columns:
        names = header or [str(i + 1) for i in range(len(columns))]
        source, target = request.find(names)
        if source is None or target is None:
            raise request.missing(names)
        return source, target
    filled = [i for i, column in enumerate(columns) if any(map(str.strip, column)) and not _is_credit(column)]
    texts = filled if len(filled) <= 2 else [i for i in filled if _is_text(columns[i])]
    labels = {i for i in filled if i not in texts and len(set(columns[i])) == 1}
    source, target = request.find([columns[i - 1][0] if i - 1 in labels else "" for i in texts])
    if source is not None and target is not None:  # each text follows a label of its language
        return texts[source], texts[target]
    if len(texts) >= 2:
        return order(request, columns, texts[0], texts[1])
    if texts and request.source_lang == request.target_lang:  # an autoencoder
        return texts[0], texts[0]
    raise UserError(
        f"{request.path} does not have two columns of text. Put a tab between a sentence and its "
        f"translation (or a comma, in a .csv file), choose the columns with {setting(1, 2)}, or use two "
        "aligned files, PREFIX.LANG."
    )


def _is_credit(column: Column) -> bool:
    return all(cell.startswith("CC-BY") for cell in column)


def _is_text(column: Column) -> bool:
    cells = [cell.strip() for cell in column if cell.strip()]
    is_label = len(cells) > 1 and len(set(cells)) == 1 and len(cells[0].split()) == 1  # such as "eng"
    return not is_label and sum(not _NOT_TEXT.fullmatch(cell) for cell in cells) * 2 > len(column)


def _too_wide(request: Request, line: int, cells: int, width: int, has_header: bool) -> UserError:
    otherwise = (
        "" if has_header else f" If the extra cells are only notes, add {setting('SOURCE', 'TARGET')}."
    )
    return UserError(
        f"{request.path}, line {line} has {cells} cells where the table has {width}. If a sentence holds "
        f"the separator, put it in double quotes or take the separator out.{otherwise}"
    )
