"""Pairs of a picture's path and a caption, from a user's files.

Besides any table, these may be in a layout that only captions have: Flickr's text, COCO's or Karpathy's JSON.
"""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from seq2lab.data.compression import is_archive, on_disk, only_member, plain_name, user_path
from seq2lab.data.formats import format_of
from seq2lab.data.lines import printable, read_lines
from seq2lab.data.pairs import Pair
from seq2lab.data.readers import READERS, read_rows
from seq2lab.data.readers.caption_columns import AFTER_NAME, ENDING, CaptionRequest, names_picture, pick_rows
from seq2lab.data.readers.delimited import read_delimited
from seq2lab.data.readers.grid import named_rows
from seq2lab.data.readers.json_records import json_values, read_json
from seq2lab.data.readers.locations import Shard
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request, Row
from seq2lab.data.readers.split_column import SPLIT_NAMES, Parts
from seq2lab.errors import UserError

MAX_JSON_BYTES = 256 << 20  # Karpathy's file for COCO has about 150 MB

_HEAD = 50  # lines that show the separator
_NO_BAR = re.compile(r"^([^|]*\| \d) {2,}(?=[^|]*$)")  # one row of Flickr30k has spaces for its second bar
_NAME_AND_REST = re.compile(rf"(.*?{ENDING})\s(.*)")
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # in a Hugging Face image folder
_CAPTION_ID = re.compile(r"(.*\.\w+)(?:#[\w-]+)+")
_SECOND_DOWNLOAD = re.compile(r"\.[A-Za-z]+\.\d$")  # Flickr8k's captions name a .jpg.1 that its release lacks
_composed = partial(unicodedata.normalize, "NFC")


def read_captions(request: Request, shards: Sequence[Shard], images: str | None) -> list[Parts]:
    """The pairs of each shard. No picture is opened.

    A source is the absolute path of a name in `images`, by default the table's folder. A row without a
    caption gives one pair with a blank target.
    """
    folder = user_path(images) if images else None
    if folder and not folder.is_dir():
        raise UserError(f"data.images is {folder}, which is not a folder. Name the folder of the pictures.")
    request = replace(CaptionRequest(**vars(request)), languages=("image", "caption"))
    read = cache(lambda table: _read(request.about(table), folder))  # one table may hold every split
    return [read(table) for [table] in shards]


def _read(request: Request, images: Path | None) -> Parts:
    splits: dict[str, list[Pair]] = defaultdict(list)
    split_of: dict[str, str] = {}
    readers = READERS | {"text": _text_rows, "csv": _text_rows, "json": _json_rows}
    for table, default in _tables(request.path).items():
        own, locator, absent = request.about(table), _Locator(images or on_disk(table).parent), []
        for line, name, captions, split in pick_rows(own, read_rows(own, readers)):
            source, split = locator.path(name), split or default
            if source[-1].isdigit() and _SECOND_DOWNLOAD.search(source) and not Path(source).exists():
                absent.append(Path(source).name)
                continue
            if split_of.setdefault(source, split) != split:
                raise UserError(
                    f"{table}, line {line} puts {printable(name)} in {split}, but it is also in "
                    f"{split_of[source]}. Give all the captions of a picture the same split."
                )
            splits[split] += [Pair(source, text, line) for text in captions or [""]]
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


def _text_rows(request: Request) -> Iterator[Row]:
    """What follows a picture's name is the separator, whatever the file is called."""
    if request.path.is_fifo():  # it can be read only once
        return read_delimited(request)
    head = list(islice(read_lines(request.path, request.encoding), _HEAD))
    counts = Counter(found[1] for line in head if (found := AFTER_NAME.search(line)))
    separator = max(counts, key=counts.__getitem__, default="")
    if sum("\t" in line for line in head) >= counts[separator]:
        return read_delimited(request)
    lines = read_lines(request.path, request.encoding)
    if separator == "| ":  # Flickr30k's results.csv, where quotation marks belong to the captions
        return named_rows(request, enumerate((_NO_BAR.sub(r"\1|", line).split("|") for line in lines), 1))
    if separator in (" ", "\u3000") and format_of(request.path) != "csv":
        rows = (list(found.groups()) if (found := _NAME_AND_REST.match(line)) else [line] for line in lines)
        return named_rows(request, enumerate(rows, 1))
    return read_delimited(request, separator.strip(" "))


def _json_rows(request: Request) -> Iterator[Row]:
    """The entries of a file that is one object are counted from 1, since it is often one line."""
    values = list(islice(json_values(request, MAX_JSON_BYTES, _without_tokens), 2))
    document = values[0][1] if len(values) == 1 and isinstance(values[0][1], dict) else {}
    if _are_records(document.get("images")):
        return _coco(request, document) if "annotations" in document else enumerate(document["images"], 1)
    if any(map(names_picture, document)):  # {"a.jpg": ["A caption.", ...], ...}
        entries = (
            {**(value if isinstance(value, dict) else {"caption": value}), "file_name": name}
            for name, value in document.items()
        )
        return enumerate(entries, 1)
    return read_json(request)


def _without_tokens(record: dict[str, Any]) -> dict[str, Any]:
    """Karpathy's files have each caption again as a list of words, which would triple their memory."""
    return {"raw": record["raw"]} if "raw" in record and "tokens" in record and "sentid" in record else record


def _are_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _coco(request: Request, document: dict[str, Any]) -> Iterator[Row]:
    """Each annotation, joined with the image whose id it gives."""
    path, annotations = request.path, document["annotations"]
    if not _are_records(annotations) or "category_id" in annotations[0]:
        raise UserError(f"{path} has no captions. Of COCO's files, give one such as captions_train2017.json.")
    images: dict[str, dict[str, Any]] = {}
    for image in document["images"]:
        if images.setdefault(key := str(image.get("id")), image).get("file_name") != image.get("file_name"):
            raise UserError(f"{path} has two images with the id {printable(key)}. Give each its own.")
    without_caption = set(images)
    for number, annotation in enumerate(annotations, 1):
        if (key := str(annotation.get("image_id"))) not in images:
            raise UserError(
                f"{path}: annotation {number} has the image_id {printable(key)}, which no image has. "
                "Add that image, or remove the annotation."
            )
        without_caption.discard(key)
        yield number, images[key] | annotation
    if without_caption:
        request.note(f"{len(without_caption):,} of its {len(images):,} images have no caption")


class _Locator:
    """Gives the absolute path of a name in `folder`, the same for each way of writing that name.

    Windows writes backslashes and ignores case, and macOS may store an accent apart from its letter. So each
    part of a name takes the spelling that it has on disk. The file need not exist.
    """

    def __init__(self, folder: Path) -> None:
        self._folders = {"": str(folder.resolve())}
        self._on_disk, self._listing = cache(self._find), cache(_listing)

    def path(self, name: str) -> str:
        name = (found[1] if (found := _CAPTION_ID.fullmatch(name)) else name).replace("\\", "/")
        return self._on_disk(str(user_path(name)) if name.startswith("~/") else name)

    def _find(self, name: str) -> str:
        parent, last = os.path.split(name.replace("\0", " "))
        if parent == name:  # the root
            return name
        if parent not in self._folders:
            self._folders[parent] = os.path.realpath(self._on_disk(parent))
        alike = self._listing(self._folders[parent]).get(_composed(last).lower(), [])
        if last not in alike:
            alike = [entry for entry in alike if _composed(entry) == _composed(last)] or alike
            last = alike[0] if len(alike) == 1 else _composed(last)
        return os.path.join(self._folders[parent], last)  # noqa: PTH118  Path is ten times as slow


def _listing(folder: str) -> dict[str, list[str]]:
    """A folder's entries, under their names in one spelling."""
    entries = defaultdict(list)
    with suppress(OSError, ValueError):
        for entry in os.listdir(folder):  # noqa: PTH208
            entries[_composed(entry).lower()].append(entry)
    return entries
