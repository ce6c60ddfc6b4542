"""Picks a table's pictures, captions and splits, or refuses where the evidence is not decisive."""

import ast
import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from seq2lab.data.lines import BOM, MAX_LINE_CHARS, clean, printable, too_long
from seq2lab.data.pictures.names import CAPTION_HEADINGS, PICTURE_HEADINGS, is_address, names_picture, stem
from seq2lab.data.readers.cells import kinds_of
from seq2lab.data.readers.grid import TITLE_ROWS
from seq2lab.data.readers.names import listing, rank_as
from seq2lab.data.readers.request import SAMPLE, Row, setting
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "dev"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_CHOOSE = f"Choose the columns with {setting('PICTURE', 'CAPTION')}."
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_STRING.pattern})[\s,]*)*\]")


class Entry(NamedTuple):
    """What one row says."""

    line: int
    name: str
    captions: list[str]  # cleaned, and none of them blank
    split: str | None


def pick_entries(path: Path, rows: Iterable[Row], columns: Sequence[str | int]) -> Iterator[Entry]:
    """The first rows decide which columns are read. `columns` is the picture's, and then the captions'."""
    rows = _with_header(path, (row for row in rows if any(map(_text, row[1].values()))))
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return
    table = _Table(path, sample)
    picture = table.named(columns[0]) if columns else table.picture()
    captions = [table.named(column) for column in columns[1:]] or table.captions(picture)
    if picture in captions:
        raise UserError(f"{path}: one column cannot be both the pictures and the captions. {_CHOOSE}")
    folder, split = table.folder(picture), table.split([picture, *captions])
    numbered = not columns and stem(captions[0]) in set().union(*CAPTION_HEADINGS)
    for line, cells in chain(sample, rows):
        # In JSON, a later record may have a caption_6 that none of the first had.
        keys = [key for key in cells if stem(key) == stem(captions[0])] if numbered else captions
        texts = [text for key in keys for text in _captions(cells.get(key), path, line)]
        name = _text(cells.get(picture))
        if not name or is_address(name):
            cause = "gives a web address. Download it, and give" if name else "names no picture. Give"
            raise UserError(f"{path}, line {line} {cause} the name of the picture's file.")
        if folder and _text(cells.get(folder)):
            name = f"{_text(cells[folder])}/{name}"
        yield Entry(line, name, texts, _split(cells.get(split), path, line) if split else None)


def _with_header(path: Path, rows: Iterator[Row]) -> Iterator[Row]:
    """A header whose words are unknown, such as "Bild;Beschreibung", shows by naming no picture."""
    head = list(islice(rows, TITLE_ROWS + 1))
    first = next((i for i, (_, cells) in enumerate(head) if any(map(_is_file, cells.values()))), 0)
    if not first or not all(map(str.isdigit, head[0][1])):
        return chain(head, rows)
    line, header = head[first - 1]
    log.info(f"{path}: the captions start below line {line}, which names no picture.")
    names = [_text(cell) for cell in header.values()]
    if sum(map(bool, names)) < 2:  # only a title
        return chain(head[first:], rows)
    names = [name + " " * names[:i].count(name) for i, name in enumerate(names)]  # keeps equal names apart
    below = (row for row in chain(head[first:], rows) if row[1] != header)
    return ((line, dict(zip(names, cells.values(), strict=False))) for line, cells in below)


class _Table:
    """The first rows of a file, by column."""

    def __init__(self, path: Path, sample: Sequence[Row]) -> None:
        self.path = path
        self.names = list(dict.fromkeys(name for _, cells in sample for name in cells))
        self.cells = {
            name: [cells[name] for _, cells in sample if _text(cells.get(name))] for name in self.names
        }

    def named(self, column: str | int) -> str:
        if str(column).strip().isdigit():
            found = self.names[int(column) - 1 : int(column)]
        else:
            ranks = {name: rank for name in self.names if (rank := rank_as(name, str(column))) is not None}
            found = [name for name, rank in ranks.items() if rank == min(ranks.values())]
        if len(found) != 1:
            raise UserError(
                f"{self.path} has {'more than one' if found else 'no'} column {printable(str(column))}. "
                f"Its columns are {listing(self.names)}. Give their names, or their numbers from 1."
            )
        return found[0]

    def picture(self) -> str:
        if any(isinstance(cell, bytes) for column in self.cells.values() for cell in column[:1]):
            raise UserError(
                f"{self.path} holds the pictures themselves. Save them as files, and list their names and "
                "captions in a table."
            )
        files = self._mostly(_is_file)
        # A name without a known ending counts only under a heading that says what it is.
        found = (
            _best(files or self._mostly(lambda cell: not is_address(_text(cell))), PICTURE_HEADINGS) or files
        )
        if len(found) > 1:
            raise UserError(f"{self.path}: any of {listing(found)} could name the pictures. {_CHOOSE}")
        if found:
            return found[0]
        if self._mostly(lambda cell: is_address(_text(cell))):
            raise UserError(f"{self.path} gives web addresses. Download the pictures, and give their names.")
        raise UserError(
            f"{self.path} has no column of file names such as dog.jpg. Each row needs one, and then a tab or "
            f"a comma and the caption. Its columns are {listing(self.names)}. {_CHOOSE}"
        )

    def captions(self, picture: str) -> list[str]:
        """Columns whose names differ only by a number hold several captions of one picture."""
        taken = {picture, self.folder(picture), *self._mostly(_is_file)}
        others = [name for name in self.names if name not in taken]
        found = _best(others, CAPTION_HEADINGS)
        if not found:
            others = [name for name in others if name != self.split([picture])]
            found = [name for name in others if self._is_worded(name)]
        if not found:
            raise UserError(
                f"{self.path} has no column of captions. Put a tab or a comma between a picture's name and "
                f"its caption. {_CHOOSE}"
            )
        if len(found) > 1 and not (len(set(map(stem, found))) == 1 and _best(found, CAPTION_HEADINGS)):
            raise UserError(
                f"{self.path}: any of the columns {listing(found)} could be the captions. {_CHOOSE} Name "
                "several if all are. If a caption holds the separator, put it in double quotes."
            )
        return found

    def folder(self, picture: str) -> str | None:
        """Karpathy's "filepath" is the folder in which "filename" lies."""
        folders = [name for name in self.names if stem(name) == "filepath" and name != picture]
        return next((name for name in folders if not any(map(_is_file, self.cells[name]))), None)

    def split(self, taken: Sequence[str]) -> str | None:
        """The column called "split", or else the one that holds train, val and test."""
        filled = [name for name in self.names if self.cells[name] and name not in taken]
        by_content = self._mostly(lambda cell: _text(cell).lower() in SPLIT_NAMES)
        found = _best(filled, [{"split"}]) or [name for name in by_content if name in filled]
        # Folders called train and test are where the pictures lie.
        found = [name for name in found if name != self.folder(taken[0])]
        if len(found) > 1:
            raise UserError(f"{self.path}: any of {listing(found)} could be the split. Keep only one.")
        return found[0] if found else None

    def _mostly(self, holds: Callable[[object], bool]) -> list[str]:
        return [name for name, cells in self.cells.items() if sum(map(holds, cells)) * 2 > len(cells)]

    def _is_worded(self, name: str) -> bool:
        """Unlike numbers, ids and addresses."""
        firsts = (cell[0] if isinstance(cell, list) else cell for cell in self.cells[name])
        texts = [_text(cell) for cell in firsts if not isinstance(cell, bool)]
        return kinds_of([texts])[0] in ("text", "labels")


def _best(names: Sequence[str], groups: Sequence[set[str]]) -> list[str]:
    """The names in the first group that has any."""
    return next(filter(None, ([name for name in names if stem(name) in group] for group in groups)), [])


def _is_file(cell: object) -> bool:
    return isinstance(cell, str) and names_picture(cell) and not is_address(cell)


def _text(cell: object) -> str:
    return "" if cell is None or cell == [] else str(cell).lstrip(BOM).strip()


def _split(cell: object, path: Path, line: int) -> str:
    if (name := _text(cell).lower()) not in SPLIT_NAMES:
        raise UserError(f"{path}, line {line} has the split {name[:30]!r}. Write train, valid or test.")
    return SPLIT_NAMES[name]


def _captions(cell: object, path: Path, line: int) -> list[str]:
    """The captions in a cell: one, a list, or Karpathy's list of objects."""
    if isinstance(cell, list):
        return [text for item in cell for text in _captions(item, path, line)]
    if isinstance(cell, dict):
        if keys := _best(list(cell), CAPTION_HEADINGS):
            return _captions(cell[keys[0]], path, line)
        if isinstance(cell.get("tokens"), list):
            return _captions(" ".join(map(str, cell["tokens"])), path, line)
    if isinstance(cell, dict | bytes):
        raise UserError(f"{path}, line {line}: the caption is not text. Give a text, or a list of texts.")
    text = "" if cell != cell else _text(cell)  # NaN is how pandas leaves a cell empty
    if len(text) > MAX_LINE_CHARS:
        raise too_long(f"{path}, line {line}")
    return list(filter(None, map(clean, _unlisted(text))))


def _unlisted(text: str) -> list[str]:
    """A list saved to CSV is text as JSON, Python or NumPy writes it. NumPy leaves out the commas."""
    if not (text.startswith("[") and _WRITTEN_LIST.fullmatch(text)):
        return [text]
    try:
        return list(json.loads(text))
    except ValueError:
        try:
            return [ast.literal_eval(string) for string in _STRING.findall(text)]
        except (SyntaxError, ValueError):
            return [text]
