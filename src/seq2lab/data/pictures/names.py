"""The names in a caption table: of its picture files, and of its columns."""

import os
import re
import unicodedata
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from seq2lab.data.patterns import user_path
from seq2lab.data.pictures.files import SUFFIXES
from seq2lab.data.readers.request import Request

# The end of a picture's name. Flickr's token file adds the caption's id, as in name.jpg#0 or name.jpg#zh#0.
NAME_END = rf"(?i:{'|'.join(map(re.escape, sorted(SUFFIXES)))})(?:\.\d)?(?:#[\w-]+)*"

# Names of columns, as `stem` gives them. An earlier group wins over a later one.
PICTURE_HEADINGS = (
    {"filename", "imagename", "imagefile", "imagefilename", "imagepath", "imgname", "imgpath"},
    {"image", "img", "picture", "photo", "file", "filepath", "path"},
)
CAPTION_HEADINGS = (
    {"caption", "imagecaption"},
    {"text", "sentence", "comment", "description", "alttext", "raw", "reference"},
)

_ENDS_AS_NAME = re.compile(NAME_END + "$")
_CAPTION_NUMBER = re.compile(r"(\.\w+)(?:#[\w-]+)+$")


class CaptionRequest(Request):
    """Has the readers of tables know a header by its names for a picture and a caption, not for languages."""

    def matches(self, name: str, side: int) -> bool:
        if self.columns:
            return super().matches(name, side)
        return any(stem(name) in group for group in (PICTURE_HEADINGS, CAPTION_HEADINGS)[side])

    def numbered_targets(self, names: Sequence[str]) -> list[str]:
        return []  # `stem` knows a caption's number

    def is_named(self, name: str, side: int) -> bool:
        return self.matches(name, side)

    def find(self, names: Sequence[str], doubtful: Container[int] = ()) -> tuple[int | None, int | None]:
        picture, caption = (
            next((i for i, name in enumerate(names) if self.matches(name, side)), None) for side in (0, 1)
        )
        return picture, caption


@lru_cache(maxsize=256)
def stem(heading: str) -> str:
    """A column's name less case, separators, plural and number: "caption" for "Captions" and "caption_2"."""
    return re.sub(r"s?\d*$", "", re.sub(r"[\W_]", "", heading.casefold()), count=1)


def names_picture(cell: str) -> bool:
    return bool(_ENDS_AS_NAME.search(cell.strip()))


def is_address(cell: str) -> bool:
    return cell.strip().lower().startswith(("http://", "https://"))


class Locator:
    """Gives the absolute path of a name in `folder`, the same for each way of writing that name.

    Windows writes backslashes and ignores case, and macOS may store an accent apart from its letter. So each
    part of a name takes the spelling that it has on disk. The file need not exist.
    """

    def __init__(self, folder: Path) -> None:
        self._folders = {"": str(folder.resolve())}
        self._listings: dict[str, dict[str, list[str]]] = {}

    def __call__(self, name: str) -> str:
        name = _CAPTION_NUMBER.sub(r"\1", name.strip()).replace("\\", "/").replace("\0", " ")
        return self._path(str(user_path(name)) if name.startswith("~/") else name)

    def _path(self, name: str) -> str:
        parent, last = os.path.split(name)
        if parent == name:  # the root
            return name
        if parent not in self._folders:
            self._folders[parent] = os.path.realpath(self._path(parent))
        folder = self._folders[parent]
        return os.path.join(folder, self._on_disk(folder, last))  # noqa: PTH118  Path is ten times as slow

    def _on_disk(self, folder: str, name: str) -> str:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError, ValueError):
                for entry in os.listdir(folder):  # noqa: PTH208
                    self._listings[folder].setdefault(_composed(entry).lower(), []).append(entry)
        alike = self._listings[folder].get(_composed(name).lower(), [])
        if name in alike:
            return name
        alike = [entry for entry in alike if _composed(entry) == _composed(name)] or alike
        return alike[0] if len(alike) == 1 else _composed(name)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
