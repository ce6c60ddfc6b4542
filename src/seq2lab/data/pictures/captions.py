"""Pairs of a picture's path and a caption, from a user's files."""

import re
from pathlib import Path

from seq2lab.data.compression import is_archive, on_disk, only_member, plain_name
from seq2lab.data.lines import printable
from seq2lab.data.pairs import Pair
from seq2lab.data.pictures.columns import pick_entries
from seq2lab.data.pictures.names import Locator
from seq2lab.data.pictures.rows import CAPTION_READERS
from seq2lab.data.readers import read_rows
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request
from seq2lab.data.readers.split_column import SPLIT_NAMES
from seq2lab.errors import UserError

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # in a Hugging Face image folder
_SECOND_DOWNLOAD = re.compile(r"\.[A-Za-z]+\.\d$")  # Flickr8k's captions name a .jpg.1 that its release lacks


def read_captions(request: Request, images: Path | None = None) -> dict[str, list[Pair]]:
    """The pairs of each split that the file has, or of "train" if it names none. No picture is opened.

    A source is the absolute path of a name in `images`, by default the table's folder. A row without a
    caption gives one pair with a blank target.
    """
    if images and not images.is_dir():
        raise UserError(f"data.images is {images}, which is not a folder. Name the folder of the pictures.")
    splits: dict[str, list[Pair]] = {}
    split_of: dict[str, str] = {}
    for table, default in _tables(request.path).items():
        own, locate, absent = request.about(table), Locator(images or on_disk(table).parent), []
        for entry in pick_entries(own, read_rows(own, CAPTION_READERS)):
            source, split = locate(entry.name), entry.split or default
            if _SECOND_DOWNLOAD.search(source) and not Path(source).exists():
                absent.append(Path(source).name)
                continue
            if split_of.setdefault(source, split) != split:
                raise UserError(
                    f"{table}, line {entry.line} puts {printable(entry.name)} in {split}, but it is also in "
                    f"{split_of[source]}. Give all the captions of a picture the same split."
                )
            splits.setdefault(split, []).extend(
                Pair(source, text, entry.line) for text in entry.captions or [""]
            )
        if absent:
            names = listing(list(dict.fromkeys(absent)), most=5)
            own.note(f"{len(absent):,} of its rows are left out, as there is no file {names}")
    if not any(pair.target for pairs in splits.values() for pair in pairs):
        raise UserError(f"{request.path} has no captions. Check that it was saved or exported whole.")
    return {split: splits[split] for split in ("train", "valid", "test") if split in splits}


def _tables(path: Path) -> dict[Path, str]:
    """Each table, with the split of its rows. A Hugging Face folder may have a folder for each split."""
    if not path.is_dir():
        return {only_member(path) if is_archive(path) else path: "train"}
    if table := _metadata(path):
        return {table: "train"}
    folders = [folder for folder in sorted(path.iterdir()) if folder.name.lower() in SPLIT_NAMES]
    tables = {table: SPLIT_NAMES[folder.name.lower()] for folder in folders if (table := _metadata(folder))}
    if not tables:
        raise UserError(
            f"{path} is a folder without metadata.csv or metadata.jsonl. Name the file of captions, and give "
            "the pictures' folder as data.images."
        )
    return tables


def _metadata(folder: Path) -> Path | None:
    found = [file for file in sorted(folder.glob("[Mm]etadata.*")) if plain_name(file).lower() in _METADATA]
    if len(found) > 1:
        raise UserError(f"{folder} has {listing([file.name for file in found])}. Name the one to read.")
    return found[0] if found else None
