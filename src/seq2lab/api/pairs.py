"""Pairs that a program holds, saved as JSON Lines. From there they are read like any other corpus."""

import hashlib
import io
import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from seq2lab.atomic import remove, retried, write_atomically
from seq2lab.data.cache import cache_folder, file_digest, writing_to
from seq2lab.errors import UserError

CELLS = ("source", "target", "tags")  # of a row that has no names
_FORMS = "Give a list of (source, target), a DataFrame or a Hugging Face dataset."


def save_pairs(pairs: Any, name: str) -> Path:
    """The file is named after its content, so a resumed run finds it and the prepared corpus is reused."""
    folder = cache_folder() / "pairs"
    with writing_to(folder):
        partial = folder / f"{secrets.token_hex(8)}.partial"
        try:
            with partial.open("w", encoding="ascii", newline="\n") as file:
                file.writelines(json.dumps(each, default=_plain) + "\n" for each in _records(pairs, name))
            if not partial.stat().st_size:
                raise UserError(f"{name} is empty. An iterator, such as zip's, can be used only once.")
            path = folder / f"{file_digest(partial)[:32]}.jsonl"
            retried(partial.replace, path)
        finally:
            remove(partial)
    return path


def _records(pairs: Any, name: str) -> Iterator[Mapping[str, Any]]:
    for number, row in enumerate(_rows(pairs, name), 1):
        if isinstance(row, Mapping):
            yield row
        elif hasattr(row, "_asdict"):
            yield row._asdict()
        elif (
            isinstance(row, Sequence | np.ndarray) and not isinstance(row, str | bytes) and len(row) in (2, 3)
        ):
            yield dict(zip(CELLS, row, strict=False))
        else:
            raise UserError(f"Row {number} of {name} is not a pair: {repr(row)[:60]}. {_FORMS}")


def _rows(pairs: Any, name: str) -> Iterable[Any]:
    if hasattr(pairs, "itertuples"):  # pandas, which has several ways to say that a cell is missing
        rows = pairs.astype(object).where(pairs.notna(), None).itertuples(index=False, name=None)
        if not pairs.columns.is_unique:
            raise UserError(f"Two columns of {name} have the same name. Rename one.")
        if all(isinstance(column, int) for column in pairs.columns):
            return rows
        return (dict(zip(map(str, pairs.columns), row, strict=True)) for row in rows)
    if isinstance(pairs, Mapping):
        raise UserError(
            f"{name} is a dict. Of a dataset's splits, give each by itself: "
            'pairs=dataset["train"], valid=dataset["validation"]. Of a dictionary, give its items().'
        )
    if isinstance(pairs, str | bytes | PathLike):
        raise UserError(
            f"{name} takes the pairs themselves. For a file, give data=files and data.train=FILE."
        )
    if not (isinstance(pairs, Iterable) or hasattr(pairs, "__getitem__")):
        raise UserError(f"{name} is a {type(pairs).__name__}. {_FORMS}")
    return pairs


def _plain(value: object) -> object:
    """For a cell that JSON has no type for. A picture in memory becomes a file."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, PathLike):
        return str(Path(value).expanduser())
    if isinstance(value, Image.Image):
        picture = value.convert("RGB") if value.mode in ("CMYK", "YCbCr") else value
        picture.save(file := io.BytesIO(), "png", exif=value.getexif(), compress_level=1)
        path = cache_folder() / "pairs" / f"{hashlib.sha256(file.getvalue()).hexdigest()[:32]}.png"
        write_atomically(path, file.getvalue())
        return str(path)
    return {type(value).__name__: None}  # such as a date: no text, so no reader takes it for a side
