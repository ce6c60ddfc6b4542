"""Pairs that a program holds, saved as JSON Lines. From there they are read like any other corpus."""

import hashlib
import io
import json
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from seq2lab.config.overrides import typed_values
from seq2lab.core.atomic import remove, retried, write_atomically
from seq2lab.data.cache import cache_folder, file_digest, writing_to
from seq2lab.data.kinds import TASKS, TRANSLATION
from seq2lab.data.pictures import is_picture_name
from seq2lab.errors import UserError
from seq2lab.runs.kept_pairs import FOLDER, SETS

CELLS = ("source", "target", "tags")  # of a row that has no names
_FORMS = "Give a list of (source, target), a DataFrame or a Hugging Face dataset."


def choice_of_data(overrides: Sequence[str], sets: Mapping[str, Any]) -> list[str]:
    """The override that the `sets` imply."""
    typed = typed_values([*overrides])
    for name in sets:
        for key in (f"data.{SETS[name]}", "data"):
            if key in typed and (key, typed[key]) != ("data", "files"):
                raise UserError(f"{name} and {key}={typed[key]} both choose the corpus. Give only one.")
    return ["data=files"] if sets and "data" not in typed else []


@contextmanager
def pairs_saved(config: dict[str, Any], sets: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """`config` with a file for each of the `sets`. In a message, such a file gets its argument's name."""
    data = dict(config["data"])
    convert: Callable[[Any], Any] = _plain
    if not TASKS.get(str(config["task"].get("source")), TRANSLATION).reads_text:
        convert = partial(_with_pictures, from_here=not data.get("images"))
    for name, key in SETS.items():
        if name in sets:
            data[key] = str(save_pairs(sets[name], name, convert))
    try:
        yield config | {"data": data}
    except UserError as error:
        for name in sets:
            error.args = (str(error).replace(data[SETS[name]], f"`{name}`"),)
        raise


def save_pairs(pairs: Any, name: str, convert: Callable[[Any], Any] | None = None) -> Path:
    """The file is named after its content, so a resumed run finds it and the prepared corpus is reused."""
    folder = cache_folder() / FOLDER
    with writing_to(folder):
        unfinished = folder / f"{secrets.token_hex(8)}.partial"
        try:
            with unfinished.open("w", encoding="ascii", newline="\n") as file:
                file.writelines(f"{json.dumps(each)}\n" for each in _records(pairs, name, convert or _plain))
            if not unfinished.stat().st_size:
                raise UserError(f"{name} is empty. An iterator, such as zip's, can be used only once.")
            path = folder / f"{file_digest(unfinished)[:32]}.jsonl"
            retried(unfinished.replace, path)
        finally:
            remove(unfinished)
    return path


def _records(pairs: Any, name: str, convert: Callable[[Any], Any]) -> Iterator[dict[str, Any]]:
    """A named cell that is no text, such as a date, is left out. Without names, every cell is needed."""
    for number, row in enumerate(_rows(pairs, name), 1):
        row = row._asdict() if hasattr(row, "_asdict") else row
        is_list = isinstance(row, Sequence | np.ndarray) and not isinstance(row, str | bytes)
        if not (isinstance(row, Mapping) or (is_list and len(row) in (2, 3))):
            raise UserError(f"Row {number} of {name} is not a pair: {repr(row)[:60]}. {_FORMS}")
        record = {}
        for key, cell in zip(CELLS, row, strict=False) if is_list else row.items():
            try:
                record[str(key)] = convert(cell)
            except TypeError:
                if is_list:
                    remedy = "Choose task=captioning." if isinstance(cell, Image.Image) else "Make it a str."
                    raise UserError(
                        f"The {key} in row {number} of {name} has the type {type(cell).__name__}. {remedy}"
                    ) from None
        yield record


def _rows(pairs: Any, name: str) -> Iterable[Any]:
    if hasattr(pairs, "itertuples"):  # pandas, which has several ways to say that a cell is missing
        if not pairs.columns.is_unique:
            raise UserError(f"Two columns of {name} have the same name. Rename one.")
        rows = pairs.astype(object).where(pairs.notna(), None).itertuples(index=False, name=None)
        if all(isinstance(column, int) for column in pairs.columns):
            return rows
        return (dict(zip(pairs.columns, row, strict=True)) for row in rows)
    if isinstance(pairs, Mapping):  # of columns, as a slice of a Hugging Face dataset is
        if "train" in pairs or not all(isinstance(column, list) for column in pairs.values()):
            raise UserError(
                f"{name} is a dict, but not of columns. Of a dataset's splits, give each by itself: "
                'pairs=dataset["train"], valid=dataset["validation"]. Of a dictionary, give its items().'
            )
        if len({len(column) for column in pairs.values()}) > 1:
            raise UserError(f"The columns of {name} differ in length. Each needs every pair.")
        return (dict(zip(pairs, row, strict=True)) for row in zip(*pairs.values(), strict=True))
    if isinstance(pairs, str | bytes | PathLike):
        raise UserError(
            f"{name} takes the pairs themselves. For a file, give data=files and data.train=FILE."
        )
    if not (isinstance(pairs, Iterable) or hasattr(pairs, "__getitem__")):
        raise UserError(f"{name} has the type {type(pairs).__name__}. {_FORMS}")
    return pairs


def _plain(cell: Any) -> Any:
    """The cell in JSON's types, or a TypeError."""
    if isinstance(cell, np.generic | np.ndarray) and cell.ndim <= 1:
        cell = cell.tolist()
    if isinstance(cell, Mapping):
        return {str(key): _plain(each) for key, each in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(each) for each in cell]
    if not isinstance(cell, str | int | float | None):
        raise TypeError
    return cell


def _with_pictures(cell: Any, from_here: bool) -> Any:
    """A picture in memory becomes a file. A name is one in the working folder, if it is meant `from_here`."""
    if isinstance(cell, Image.Image):
        picture = cell if cell.mode in ("1", "L", "LA", "I;16", "P", "RGB", "RGBA") else cell.convert("RGB")
        picture.save(file := io.BytesIO(), "png", exif=cell.getexif(), compress_level=1)
        path = cache_folder() / FOLDER / f"{hashlib.sha256(file.getvalue()).hexdigest()[:32]}.png"
        write_atomically(path, file.getvalue())
        return path.name if from_here else str(path)  # a bare name is one beside the table, wherever that is
    if isinstance(cell, PathLike) or (isinstance(cell, str) and is_picture_name(Path(cell))):
        return str(Path(cell).expanduser().absolute() if from_here else cell)
    return _plain(cell)
