"""Pairs of a picture's path and a caption, from a user's files."""

from collections.abc import Sequence
from pathlib import Path

from seq2lab.data.compression import is_archive, on_disk, only_member, plain_name
from seq2lab.data.lines import printable
from seq2lab.data.pairs import Pair
from seq2lab.data.pictures.columns import SPLIT_NAMES, pick_entries
from seq2lab.data.pictures.flickr import flickr8k, flickr8k_files
from seq2lab.data.pictures.names import CaptionRequest, Locator
from seq2lab.data.pictures.rows import read_rows
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import setting
from seq2lab.errors import UserError

__all__ = ["caption_files", "flickr8k", "flickr8k_files", "read_captions"]

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # in a Hugging Face image folder


def read_captions(
    path: Path,
    images: Path | None = None,
    columns: Sequence[str | int] | None = None,
    encoding: str | None = None,
) -> dict[str, list[Pair]]:
    """The pairs of each split that the file has, or of "train" if it names none. No picture is opened.

    A source is the absolute path of a name in `images`, by default the table's folder. A row without a
    caption gives one pair with a blank target.
    """
    columns = columns or ()
    if len(columns) == 1:
        raise UserError(f"Name the pictures' column and then the captions', as in {setting(2, 1)}.")
    if images and not images.is_dir():
        raise UserError(f"data.images is {images}, which is not a folder. Name the folder of the pictures.")
    splits: dict[str, list[Pair]] = {}
    split_of: dict[str, str] = {}
    for table, default in _tables(path).items():
        request = CaptionRequest("image", "caption", columns[:2], encoding, path=table)
        locate = Locator(images or on_disk(table).parent)
        for entry in pick_entries(table, read_rows(request), columns):
            source, split = locate(entry.name), entry.split or default
            if split_of.setdefault(source, split) != split:
                raise UserError(
                    f"{table}, line {entry.line} puts {printable(entry.name)} in {split}, but it is also in "
                    f"{split_of[source]}. Give all the captions of a picture the same split."
                )
            splits.setdefault(split, []).extend(
                Pair(source, text, entry.line) for text in entry.captions or [""]
            )
    if not any(pair.target for pairs in splits.values() for pair in pairs):
        raise UserError(f"{path} has no captions. Check that it was saved or exported whole.")
    return {split: splits[split] for split in ("train", "valid", "test") if split in splits}


def caption_files(path: Path) -> list[Path]:
    """The files that `read_captions` reads: `path` itself, or the metadata of that folder."""
    return list(_tables(path)) if path.is_dir() else [path]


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
