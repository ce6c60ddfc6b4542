"""Which row of a table, if any, names its columns."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from seq2lab.data.readers.cells import Column, is_language_name, kinds_of, names_languages
from seq2lab.data.readers.request import SIDES, Request, is_heading
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # its line and its cells

_TITLE_ROWS = 20  # at most this many above a header
_ENOUGH_SENTENCES = 5  # to show that a row of bare words above them is not one of their kind


def find_header(request: Request, rows: Sequence[Row]) -> int | None:
    """The index of the row that names both columns."""
    by_name = request if None in map(request.number, SIDES) else replace(request, columns=())
    for index, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        try:
            if None not in by_name.find(cells):
                return index
        except UserError:  # several names fit, and the choice of columns will settle that or say so
            if sum(map(_is_name, cells)) > 2:
                return index
    return None


def take_header(request: Request, sample: list[Row]) -> tuple[list[str], list[Row]]:
    """The header, empty if there is none, and the rows below it."""
    index = find_header(request, sample)
    if index is None or _is_labelled(sample[index:]):
        index = next((i for i, (_, cells) in enumerate(sample) if sum(map(bool, cells)) > 1), 0)
        named = bool(request.columns) and None in map(request.number, SIDES)
        if not named and (_is_labelled(sample[index:]) or not _looks_like_header(sample[index:])):
            return [], sample
    line, header = sample[index]
    if index or request.number(0) is not None:
        log.info(f"{request.path}: line {line} is read as the header, and the pairs start below it.")
    return header, sample[index + 1 :]


def only_counts(header: Sequence[str]) -> bool:
    """Whether a header merely numbers its columns, as in "0,1" or "lang1,lang2"."""
    names = [name.strip() for name in header if name.strip()]
    return all(name.isdigit() or (name[-1].isdigit() and is_heading(name)) for name in names)


def columns_of(rows: Sequence[Row], width: int) -> list[Column]:
    return [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(width)]


def _is_labelled(rows: Sequence[Row]) -> bool:
    """Whether the first row, like those below it, gives the languages of its texts: "eng,Hi.,fra,Salut"."""
    first = rows[0][1]
    below = columns_of(rows[1:], len(first))
    labels = sum(is_language_name(cell) and names_languages(below[i]) for i, cell in enumerate(first))
    return 2 <= labels <= len(first) / 2


def _looks_like_header(rows: Sequence[Row]) -> bool:
    """Whether the first row names columns, though not the ones that were asked for."""
    cells = [cell.strip() for cell in rows[0][1]]
    below = columns_of(rows[1:], len(cells))
    if len({cell.casefold() for cell in cells if _is_name(cell)}) >= min(2, len(cells)):
        return True
    if len(cells) > 2 and len(rows) > 2:
        if all(cell.strip().isdigit() for cell in below[0]) and not re.search(r"\d", cells[0]):
            return True
        if sum(map(names_languages, below)) > 1:
            return True
    counting = [str(number) for number in range(len(cells))]
    if len(cells) > 1 and cells in (counting, ["", *counting[:-1]]):  # pandas' names, or a pair of numbers
        return "text" in kinds_of(below)
    return _are_words_above_sentences(cells, below)


def _are_words_above_sentences(cells: Sequence[str], below: Sequence[Column]) -> bool:
    if not all(re.fullmatch(r"[a-z][a-z0-9_]*", cell) for cell in cells):
        return False
    columns = [column for column, kind in zip(below, kinds_of(below), strict=True) if kind == "text"]
    texts = [text.strip() for column in columns for text in column if text.strip()]
    sentences = all(text[0].isupper() or not text[-1].isalnum() for text in texts)
    return sentences and len(texts) >= 2 * _ENOUGH_SENTENCES


def _is_name(cell: str) -> bool:
    return is_heading(cell) or is_language_name(cell)
