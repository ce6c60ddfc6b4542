"""The Flickr8k corpus with its published splits."""

import re
from collections.abc import Sequence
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
    return [_folder_with(root, _TEXT_FOLDERS, [name], name) / name for name in (_TOKENS, *_LISTS.values())]


def read(root: Path) -> dict[str, list[Pair]]:
    """The splits "train", "valid" and "test". Photos that are in none of them are left out."""
    tokens, *lists = text_files(root)
    captions: dict[str, list[tuple[str, int]]] = {}  # of each photo, with their lines
    for number, line in enumerate(read_lines(tokens), 1):
        if found := _LINE.fullmatch(line):
            captions.setdefault(found[1], []).append((clean(found[2]), number))
        elif clean(line):
            raise UserError(f"{tokens}, line {number} is not a caption. Write it as: name.jpg#0 TAB caption.")
    splits: dict[str, list[Pair]] = {}
    for split, path in zip(_LISTS, lists, strict=True):
        names = list(filter(None, map(str.strip, read_lines(path))))
        if not names or (unknown := next((name for name in names if name not in captions), "")):
            cause = f"names {printable(unknown)}, which has no caption in {tokens}" if names else "is empty"
            raise UserError(f"{path} {cause}. Unpack Flickr8k_text.zip again.")
        folder = _folder_with(root, _PHOTO_FOLDERS, names, f"photo such as {printable(names[0])}").resolve()
        splits[split] = [Pair(str(folder / name), *caption) for name in names for caption in captions[name]]
    return splits


def _folder_with(root: Path, folders: Sequence[str], names: Sequence[str], what: str) -> Path:
    """The first of the `folders` that has any of the files `names`."""
    for folder in folders:
        if any((root / folder / name).is_file() for name in names):
            return root / folder
    cause = f"{root} has no {what}" if root.is_dir() else f"{root} is not a folder"
    raise UserError(
        f"{cause}. Unpack Flickr8k_text.zip and Flickr8k_Dataset.zip into one folder, and give that as "
        f"data.root. It needs {_TOKENS}, the three Flickr_8k.*Images.txt, and the photos in "
        "Flicker8k_Dataset/ or images/. A copy without those lists is read with data=files."
    )
