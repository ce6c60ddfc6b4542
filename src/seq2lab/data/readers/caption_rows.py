"""The layouts that only captions have: Flickr's text files, and COCO's and Karpathy's JSON."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from seq2lab.data.formats import format_of
from seq2lab.data.lines import printable, read_lines
from seq2lab.data.pictures.files import SUFFIXES
from seq2lab.data.readers import READERS
from seq2lab.data.readers.delimited import read_delimited
from seq2lab.data.readers.grid import named_rows
from seq2lab.data.readers.json_records import json_values, read_json
from seq2lab.data.readers.request import Request, Row
from seq2lab.errors import UserError

MAX_JSON_BYTES = 256 << 20  # Karpathy's file for COCO has about 150 MB

_HEAD = 50  # lines that show the separator
# The end of a picture's name. Flickr's token file adds the caption's id, as in name.jpg#0 or name.jpg#zh#0.
_NAME_END = rf"(?i:{'|'.join(map(re.escape, sorted(SUFFIXES)))})(?:\.\d)?(?:#[\w-]+)*"
_ENDS_AS_NAME = re.compile(_NAME_END + "$")
AFTER_NAME = re.compile(rf'{_NAME_END}"?(\| | *[\t,;|]|[ \u3000])')
_NO_BAR = re.compile(r"^([^|]*\| \d) {2,}(?=[^|]*$)")  # one row of Flickr30k has spaces for its second bar
_NAME_AND_REST = re.compile(rf"(.*?{_NAME_END})\s(.*)")


def names_picture(cell: str) -> bool:
    return bool(_ENDS_AS_NAME.search(cell.strip()))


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
    document = values[0][1] if len(values) == 1 else None
    if not isinstance(document, dict):
        return read_json(request)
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


CAPTION_READERS = READERS | {"text": _text_rows, "csv": _text_rows, "json": _json_rows}
