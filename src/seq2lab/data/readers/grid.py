"""Names the cells of a grid, such as a CSV file or a sheet, by its header or else by number from 1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from statistics import median, mode

from seq2lab.data.languages import length
from seq2lab.data.readers.cells import is_credit, is_language_name, kinds_of, names_languages
from seq2lab.data.readers.names import distinct, is_heading, listing, unnumbered
from seq2lab.data.readers.request import SAMPLE, SIDES, Column, Request, Row, setting
from seq2lab.errors import UserError

GridRow = tuple[int, list[str]]  # its line and its cells

TITLE_ROWS = 20  # at most this many above a header
_TITLE_PAIRS = 2  # and this many of those may have two cells of text, as in "Author,Ann"
_ENOUGH_TEXTS = 10  # to show that a row of bare words above them is not one of their kind
_DOCUMENT = 15  # words, above which a row of three words or fewer to a cell holds no document


def named_rows(request: Request, rows: Iterable[GridRow], punctuated: bool = False) -> Iterator[Row]:
    """A row with more cells than the table is refused, as its text has shifted.

    `punctuated` says that a comma or the like divided the cells, which a sentence may hold too.
    """
    rows = (row for row in rows if "".join(row[1]).strip())
    sample = list(islice(rows, SAMPLE))
    header: list[str] = []
    if sample and (index := _find_header(request, sample)) is not None:
        line, header = sample[index]
        if index or request.number(0) is not None:
            request.note(f"line {line} is read as the header, and the pairs start below it")
        sample = [row for row in sample[index:] if row[1] != header]  # files joined with `cat` repeat it
    # Rows may lack a translation, but a stray tab does not make a table of a list of sentences.
    widths = [len(cells) for _, cells in sample if len(cells) > 1]
    usual = mode(widths) if widths and len(widths) * 3 >= len(sample) else 1
    names = _names(request, header or [""] * usual)
    last_side = max(_sides(request, header) or [len(names) - 1])
    width = _filled_width(request, header, _columns(sample, len(names))) if punctuated else len(names)
    # Without a header, the user's columns may have anything beside them. One column is refused as such.
    ragged = not header and (request.columns or (usual == 1 and not request.may_copy))
    padding = [""] * len(names)
    for line, cells in chain(sample, rows):
        if cells == header:
            continue
        if len(cells) > width and not ragged:
            # Where rows have a column for notes, a split sentence spills into it and leaves the end blank.
            spilt = len(cells) > max(usual, len(names)) and usual > last_side + 1
            if any(map(str.strip, cells[min(last_side + 1, width) if spilt else width :])):
                text = "sentence" if request.task.translates else "cell"
                notes = "name their column in the header" if header else f"add {setting('SOURCE', 'TARGET')}"
                raise UserError(
                    f"{request.path}, line {line} has {len(cells)} cells where the table has {width}. If a "
                    f"{text} holds the separator, put it in double quotes or take the separator out. If the "
                    f"extra cells are only notes, {notes}."
                )
        yield line, dict(zip(names, cells + padding))  # noqa: B905  any keyword slows zip down


def names_both_sides(request: Request, cells: Sequence[str]) -> bool:
    by_name = request if None in map(request.number, SIDES) else replace(request, columns=())
    if numbered := by_name.numbered_targets(cells):
        cells = [*(cell for cell in cells if cell not in numbered), unnumbered(numbered[0])]
    try:
        return None not in by_name.find(cells)
    except UserError:  # several names fit, and the choice of columns will settle that or say so
        return sum(map(_is_name, cells)) > 2


def _find_header(request: Request, rows: Sequence[GridRow]) -> int | None:
    named_by_user = bool(request.columns) and None in map(request.number, SIDES)
    first = next((i for i, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    for index, (line, cells) in enumerate(rows[:TITLE_ROWS]):
        if not names_both_sides(request, cells):
            continue
        if _is_labelled(rows[index:]):
            break
        above = sum(_could_be_a_pair(row, cells) for _, row in rows[:index])
        apart = index > 0 and line > rows[index - 1][0] + 1  # by an empty row
        among_pairs = above > _TITLE_PAIRS or (above and not apart)
        by_language = all(any(request.is_named(cell, side) for cell in cells) for side in SIDES)
        decisive = named_by_user or (by_language and not request.one_language)
        if not decisive and (among_pairs or _is_in_out(cells)) and _is_in_word_list(rows, index):
            continue  # "in" and "out", or "source" and "target", are words like the others
        if above <= _TITLE_PAIRS or (apart and decisive):
            return index
        raise UserError(
            f"{request.path}, line {line} looks like a header ({listing(cells)}), but what stands above it "
            "looks like pairs. Move that line to the top, or delete what is above it."
        )
    return first if named_by_user or _looks_like_header(request, rows[first:]) else None


def _could_be_a_pair(cells: Sequence[str], header: Sequence[str]) -> bool:
    """Unlike a title, or a note such as "Saved:,2024-01-05"."""
    worded = [cell for cell in cells if any(map(str.isalpha, cell)) and not cell.rstrip().endswith(":")]
    return len(worded) > 1 and len(cells) >= sum(map(bool, header))


def _is_in_out(cells: Sequence[str]) -> bool:
    return bool({"in", "out"} & {cell.strip().lower() for cell in cells})


def _is_in_word_list(rows: Sequence[GridRow], index: int) -> bool:
    """Whether a row holds ordinary words, as those below it do, or at the end those above it."""
    own = [cell.strip().lower() for cell in rows[index][1] if any(map(str.isalpha, cell))]
    others = [cell for _, cells in rows[index + 1 :] or rows for cell in cells if any(map(str.isalpha, cell))]
    ordinary = all(word.isalpha() and word not in ("src", "tgt", "trg") for word in own)
    return ordinary and bool(others) and median(map(length, others)) <= 2


def _is_labelled(rows: Sequence[GridRow]) -> bool:
    """Whether the first row, like those below it, gives the languages of its texts: "eng,Hi.,fra,Salut"."""
    first = rows[0][1]
    below = _columns(rows[1:], len(first))
    labels = sum(is_language_name(cell) and names_languages(below[i]) for i, cell in enumerate(first))
    return 2 <= labels <= len(first) / 2


def _looks_like_header(request: Request, rows: Sequence[GridRow]) -> bool:
    """Whether the first row names columns, though not the ones that were asked for."""
    cells = [cell.strip() for cell in rows[0][1]]
    below = _columns(rows[1:], len(cells))
    if _is_labelled(rows) or (_is_in_out(cells) and _is_in_word_list(rows, 0)):
        return False
    known = {cell.casefold() for cell in cells if _is_name(cell) or request.is_usual(cell)}
    if len(known) >= min(2, len(cells)):
        return True
    if len(cells) > 2 and len(rows) > 2:
        numbered = all(cell.strip().isdigit() for cell in below[0]) and not re.search(r"\d", cells[0])
        if numbered or sum(map(names_languages, below)) > 1:
            return True
    columns = [column for column, kind in zip(below, kinds_of(below), strict=True) if kind == "text"]
    texts = [text.strip() for text in chain(*columns) if text.strip()]
    counting = [str(number) for number in range(len(cells))]
    if len(cells) > 1 and cells in (counting, ["", *counting[:-1]]):  # pandas' names, or a pair of numbers
        return bool(texts)
    if request.task.has_long_sources and any(median(map(length, column)) >= _DOCUMENT for column in columns):
        return len(cells) > 1 and all(length(cell) <= 3 for cell in cells) and any(cells)
    sentences = len(texts) >= _ENOUGH_TEXTS and all(t[0].isupper() or not t[-1].isalnum() for t in texts)
    return sentences and all(re.fullmatch(r"[a-z][a-z0-9_]*", cell) for cell in cells)


def _is_name(cell: str) -> bool:
    return is_heading(cell) or is_language_name(cell)


def _names(request: Request, header: Sequence[str]) -> list[str]:
    """A different name for each column. A header that only counts, as "lang1,lang2" does, names none."""
    names = [name.strip() for name in header]
    counts = all(name.isdigit() or (name[-1].isdigit() and is_heading(name)) for name in names if name)
    if counts and not any(request.matches(name, side) for name in names for side in SIDES if request.columns):
        return [str(number) for number in range(1, len(names) + 1)]
    return distinct(names)


def _sides(request: Request, header: Sequence[str]) -> list[int]:
    named = [i for i, name in enumerate(header) if any(request.matches(name, side) for side in SIDES)]
    return named + [number for number in map(request.number, SIDES) if number is not None]


def _columns(rows: Sequence[GridRow], width: int) -> list[Column]:
    return [[cells[i] if i < len(cells) else "" for _, cells in rows] for i in range(width)]


def _filled_width(request: Request, header: Sequence[str], columns: Sequence[Column]) -> int:
    """The width without nameless columns at the end, where text can only be the rest of a split sentence."""
    unused = ("blank", "text") if header else ("blank",)
    filled = [i for i, kind in enumerate(kinds_of(columns)) if kind not in unused or is_credit(columns[i])]
    named = [i for i, name in enumerate(header) if name.strip()]
    return max([0, *filled, *named, *_sides(request, header)]) + 1
