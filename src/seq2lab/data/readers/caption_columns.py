"""Picks a table's pictures, captions and splits, or refuses where the evidence is not decisive."""

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

from seq2lab.data.languages import length
from seq2lab.data.lines import BOM, clean, printable
from seq2lab.data.pictures import SUFFIXES
from seq2lab.data.readers.cells import items, kinds_of, shown
from seq2lab.data.readers.grid import TITLE_ROWS
from seq2lab.data.readers.layout import PairMaker, Several
from seq2lab.data.readers.names import distinct, listing
from seq2lab.data.readers.request import SAMPLE, Picked, Request, Row, choose, setting
from seq2lab.data.readers.split_column import find_split_column, split_of
from seq2lab.errors import UserError

# Names of columns, as `_stem` gives them. An earlier group wins over a later one.
_PICTURE_HEADINGS = (
    {"filename", "imagename", "imagefile", "imagefilename", "imagepath", "imgname", "imgpath"},
    {"image", "img", "picture", "photo", "file", "filepath", "path"},
)
_CAPTION_HEADINGS = (
    {"caption", "imagecaption"},
    {"text", "sentence", "comment", "description", "alttext", "raw", "reference"},
)

# The end of a picture's name. Flickr's token file adds the caption's id, as in name.jpg#0 or name.jpg#zh#0.
ENDING = rf"(?i:{'|'.join(map(re.escape, sorted(SUFFIXES)))})(?:\.\d)?(?:#[\w-]+)*"
_ENDS_AS_NAME = re.compile(ENDING + "$")
AFTER_NAME = re.compile(rf'{ENDING}"?(\| | *[\t,;|]|[ \u3000])')

_CHOOSE = f"Choose the columns with {setting('PICTURE', 'CAPTION')}."
_LONGEST_HEADING = 4  # words
_FLAGS = ("is_precanned", "is_rejected", "precanned", "rejected")  # VizWiz's stock sentences and spam

# A row's line, its picture's name, its captions (cleaned, and none of them blank) and its split.
CaptionRow = tuple[int, str, list[str], str | None]


class CaptionRequest(Request):
    """Has the readers of tables know a header by its names for a picture and a caption, not for languages."""

    def _rank(self, name: str, side: int) -> int | None:
        if self.columns:
            return super()._rank(name, side)
        return 0 if _best([name], (_PICTURE_HEADINGS, _CAPTION_HEADINGS)[side]) else None

    def _find(self, names: Sequence[str], side: int, doubtful: Container[int]) -> list[int]:
        """Any one name shows a header. Among several, the cells below it decide."""
        return super()._find(names, side, doubtful)[: None if self.columns else 1]


def pick_rows(request: Request, rows: Iterable[Row]) -> Iterator[CaptionRow]:
    """The first rows decide which columns are read. data.columns has the picture's, then the captions'."""
    path, columns = request.path, request.columns
    rows = _with_header(request, (row for row in rows if any(map(_text, row[1].values()))))
    sample = list(islice(rows, SAMPLE))
    if not sample:
        return
    table = _Table(request, sample)
    picture = table.named(columns[0]) if columns else table.picture()
    captions = [table.named(column) for column in columns[1:]] or table.captions(picture)
    if picture in captions:
        raise UserError(f"{path}: one column cannot be both the pictures and the captions. {_CHOOSE}")
    request.note(f"picture: column {picture.strip()}; caption: column {listing(captions)}")
    folder, split = table.folder(picture), table.split([picture, *captions])
    if split:
        request.note(f"column {split.strip()} gives each row's split")
    numbered = not columns and _stem(captions[0]) in set().union(*_CAPTION_HEADINGS)

    @lru_cache
    def caption_keys(keys: tuple[str, ...]) -> list[str]:
        """In JSON, a later record may have a caption_6 that none of the first had."""
        return [key for key in keys if _stem(key) == _stem(captions[0])] if numbered else captions

    def pick(line: int, cells: dict[str, object], flagged: Counter[str]) -> Picked:
        if len(keys := caption_keys(tuple(cells))) == 1:
            return line, "", _captions(cells.get(keys[0]), flagged)
        return line, "", Several(item for key in keys for item in items(_captions(cells.get(key), flagged)))

    make_pairs = PairMaker(request, [pick(*row, Counter()) for row in sample], [picture, "the caption"]).pairs
    flagged: Counter[str] = Counter()
    for line, cells in chain(sample, rows):
        if _is_flagged(cells, flagged):
            continue
        found = [text for pair in make_pairs(pick(line, cells, flagged)) if (text := clean(pair.target))]
        name = _text(cells.get(picture))
        if not name or _is_address(name):
            cause = "gives a web address. Download it, and give" if name else "names no picture. Give"
            raise UserError(f"{path}, line {line} {cause} the name of the picture's file.")
        if not found and not names_picture(name) and AFTER_NAME.search(name):
            raise UserError(
                f"{path}, line {line} lacks the separator, such as a tab, that other lines have between the "
                "picture's name and its caption. Put it in."
            )
        if folder and _text(cells.get(folder)):
            name = f"{_text(cells[folder])}/{name}"
        yield line, name, found, split and split_of(request, line, cells.get(split))
    for flag, count in flagged.items():
        request.note(f"{count:,} of its captions are left out, as they are marked {flag}")


def _with_header(request: Request, rows: Iterator[Row]) -> Iterator[Row]:
    """A header whose words are unknown, such as "Bild;Beschreibung", shows by naming no picture."""
    head = list(islice(rows, TITLE_ROWS + 1))
    first = next((i for i, (_, cells) in enumerate(head) if any(map(_has_file, cells.values()))), 0)
    if not first or not all(map(str.isdigit, head[0][1])):
        return chain(head, rows)
    line, header = head[first - 1]
    lengths = [length(_text(cell)) for cell in header.values() if _text(cell)]
    if len(lengths) > 1 and max(lengths) > _LONGEST_HEADING:  # a caption, whose picture's name is odd
        return chain(head, rows)
    request.note(f"the captions start below line {line}, which names no picture")
    names = [_text(cell) for cell in header.values()]
    if sum(map(bool, names)) < 2:  # only a title
        return chain(head[first:], rows)
    names = distinct(names)
    below = (row for row in chain(head[first:], rows) if row[1] != header)
    return ((line, dict(zip(names, cells.values(), strict=False))) for line, cells in below)


class _Table:
    """The first rows of a file, by column."""

    def __init__(self, request: Request, sample: Sequence[Row]) -> None:
        self.request, self.path = request, request.path
        self.names = list(dict.fromkeys(name for _, cells in sample for name in cells))
        self.cells = {name: [row[name] for _, row in sample if _text(row.get(name))] for name in self.names}

    def named(self, column: str | int) -> str:
        if (found := self.request.position(column, self.names)) is None:
            raise UserError(
                f"{self.path} has no column {printable(str(column))}. Its columns are {listing(self.names)}. "
                "Give their names, or their numbers from 1."
            )
        return self.names[found]

    def picture(self) -> str:
        if any(isinstance(cell, bytes) for column in self.cells.values() for cell in column[:1]):
            raise UserError(
                f"{self.path} holds the pictures themselves. Save them as files, and list their names and "
                "captions in a table."
            )
        files = self._mostly(_is_file)
        # A name without a known ending counts only under a heading that says what it is.
        local = files or self._mostly(lambda cell: not _is_address(_text(cell)))
        found = _best(local, _PICTURE_HEADINGS) or files
        if len(found) > 1:
            raise UserError(f"{self.path}: any of {listing(found)} could name the pictures. {_CHOOSE}")
        if found:
            return found[0]
        if self._mostly(lambda cell: _is_address(_text(cell))):
            raise UserError(f"{self.path} gives web addresses. Download the pictures, and give their names.")
        raise UserError(
            f"{self.path} has no column of file names such as dog.jpg. Each row needs one, and then a tab or "
            f"a comma and the caption. Its columns are {listing(self.names)}. {_CHOOSE}"
        )

    def captions(self, picture: str) -> list[str]:
        """Columns whose names differ only by a number hold several captions of one picture."""
        taken = {picture, self.folder(picture), *self._mostly(_is_file)}
        others = [name for name in self.names if name not in taken]
        found = _best(others, _CAPTION_HEADINGS)
        if not found:
            others = [name for name in others if name != self.split([picture])]
            found = [name for name in others if self._is_worded(name)]
        if not found:
            raise UserError(
                f"{self.path} has no column of captions. Put a tab or a comma between a picture's name and "
                f"its caption. {_CHOOSE}"
            )
        if len(found) > 1 and not (len(set(map(_stem, found))) == 1 and _best(found, _CAPTION_HEADINGS)):
            raise UserError(
                f"{self.path}: any of the columns {listing(found)} could be the captions. "
                f"{choose(((picture, name) for name in found), self.names)} Name several if all are. "
                "If a caption holds the separator, put it in double quotes."
            )
        return found

    def folder(self, picture: str) -> str | None:
        """Karpathy's "filepath" is the folder in which "filename" lies."""
        folders = [name for name in self.names if _stem(name) == "filepath" and name != picture]
        return next((name for name in folders if not any(map(_is_file, self.cells[name]))), None)

    def split(self, taken: Sequence[str]) -> str | None:
        # Folders called train and test are where the pictures lie.
        others = [name for name in self.names if name not in (*taken, self.folder(taken[0]))]
        return find_split_column(self.request, {name: list(map(shown, self.cells[name])) for name in others})

    def _mostly(self, holds: Callable[[object], bool]) -> list[str]:
        return [name for name, cells in self.cells.items() if sum(map(holds, cells)) * 2 > len(cells)]

    def _is_worded(self, name: str) -> bool:
        """Unlike numbers, ids and addresses."""
        firsts = (cell[0] if isinstance(cell, list) else cell for cell in self.cells[name])
        texts = [_text(cell) for cell in firsts if not isinstance(cell, bool)]
        return kinds_of([texts])[0] in ("text", "labels")


@lru_cache(maxsize=256)
def _stem(heading: str) -> str:
    """A column's name less case, separators, plural and number: "caption" for "Captions" and "caption_2"."""
    return re.sub(r"s?\d*$", "", re.sub(r"[\W_]", "", heading.casefold()), count=1)


def _is_address(cell: str) -> bool:
    return cell.strip().lower().startswith(("http://", "https://"))


def _best(names: Sequence[str], groups: Sequence[set[str]]) -> list[str]:
    """The names in the first group that has any."""
    return next(filter(None, ([name for name in names if _stem(name) in group] for group in groups)), [])


def names_picture(cell: str) -> bool:
    return bool(_ENDS_AS_NAME.search(cell.strip()))


def _is_file(cell: object) -> bool:
    return isinstance(cell, str) and names_picture(cell) and not _is_address(cell)


def _has_file(cell: object) -> bool:
    """Also where the separator after the name is missing."""
    return _is_file(cell) or (isinstance(cell, str) and bool(AFTER_NAME.search(cell)))


def _text(cell: object) -> str:
    return "" if cell is None or cell == [] else str(cell).lstrip(BOM).strip()


def _is_flagged(record: dict[str, object], flagged: Counter[str]) -> bool:
    """Whether a record is marked as no real caption. If so, it is counted."""
    for flag in _FLAGS:
        if flag in record and _text(record[flag]).lower() in ("true", "1", "1.0"):
            flagged[flag] += 1
            return True
    return False


def _captions(cell: object, flagged: Counter[str]) -> object:
    """The cell with a text in place of each object, as in Karpathy's list of sentences."""
    if isinstance(cell, list):
        return [_captions(item, flagged) for item in cell]
    if not isinstance(cell, dict):
        return cell
    if _is_flagged(cell, flagged):
        return None
    keys = _best(list(cell), [*_CAPTION_HEADINGS, {"token"}])
    return cell[keys[0]] if keys else cell
