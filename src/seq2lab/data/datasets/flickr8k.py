"""The Flickr8k corpus with its published splits."""

import re
from collections.abc import Iterator
from pathlib import Path

from seq2lab.data.lines import clean, printable, read_lines
from seq2lab.data.pairs import Pair
from seq2lab.errors import UserError

_TOKENS = "Flickr8k.token.txt"
_LISTS = {
    "train": "Flickr_8k.trainImages.txt",
    "valid": "Flickr_8k.devImages.txt",
    "test": "Flickr_8k.testImages.txt",
}
_TEXT_FOLDERS = ("", "Flickr8k_text")
# The published archive misspells its folder, and some programs unpack it into one named after the archive.
_PHOTO_FOLDERS = ("images", "Images", "Flicker8k_Dataset", "Flickr8k_Dataset/Flicker8k_Dataset", "")
_LINE = re.compile(r"(.+?)#\d+\s(.*)")


def text_files(root: Path) -> list[Path]:
    """The file of captions, and then the lists of the training, validation and test photos."""
    return [_text_file(root, name) for name in (_TOKENS, *_LISTS.values())]


def read(root: Path) -> dict[str, list[Pair]]:
    """The splits "train", "valid" and "test". Photos that are in none of them are left out."""
    tokens, *lists = text_files(root)
    captions: dict[str, list[Pair]] = {}
    for pair in _read_tokens(tokens):
        captions.setdefault(pair.source, []).append(pair)
    splits: dict[str, list[Pair]] = {}
    for split, path in zip(_LISTS, lists, strict=True):
        names = list(filter(None, map(str.strip, read_lines(path))))
        if not names or (unknown := next((name for name in names if name not in captions), "")):
            cause = f"names {printable(unknown)}, which has no caption in {tokens}" if names else "is empty"
            raise UserError(f"{path} {cause}. Unpack Flickr8k_text.zip again.")
        folder = _photo_folder(root, names)
        splits[split] = [
            pair._replace(source=str(folder / name)) for name in names for pair in captions[name]
        ]
    return splits


def _read_tokens(path: Path) -> Iterator[Pair]:
    """The name and the caption in each line of the form `name.jpg#0 TAB caption`."""
    for number, line in enumerate(read_lines(path), 1):
        if found := _LINE.fullmatch(line):
            yield Pair(found[1], clean(found[2]), number)
        elif clean(line):
            raise UserError(f"{path}, line {number} is not a caption. Write it as: name.jpg#0 TAB caption.")


def _text_file(root: Path, name: str) -> Path:
    for folder in _TEXT_FOLDERS:
        if (root / folder / name).is_file():
            return root / folder / name
    raise _wrong_root(root, name)


def _photo_folder(root: Path, names: list[str]) -> Path:
    for folder in _PHOTO_FOLDERS:
        if any((root / folder / name).is_file() for name in names):
            return (root / folder).resolve()
    raise _wrong_root(root, f"photo such as {printable(names[0])}")


def _wrong_root(root: Path, missing: str) -> UserError:
    cause = f"{root} has no {missing}" if root.is_dir() else f"{root} is not a folder"
    return UserError(
        f"{cause}. Unpack Flickr8k_text.zip and Flickr8k_Dataset.zip into one folder, and give that as "
        f"data.root. It needs {_TOKENS}, the three Flickr_8k.*Images.txt, and the photos in "
        "Flicker8k_Dataset/ or images/. A copy without those lists is read with data=files."
    )
