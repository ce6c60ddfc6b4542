"""Reading and writing the JSON files of runs and sweeps, each of which states its format."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from seq2lab.core.atomic import write_atomically
from seq2lab.data.lines import printable
from seq2lab.errors import UserError

RESTORE = "Restore it from a copy, or move its folder away."
T = TypeVar("T")


def read_stored(
    path: Path,
    shape: type[T],
    newest: int,
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    remedy: str = RESTORE,
) -> T:
    """The file as a checked `shape`. Keys that a later release has added are ignored."""
    try:
        stored = json.loads(path.read_bytes())
        if (version := stored["format"]) > newest:
            raise UserError(f"{path} has format {version}, and this seq2lab reads {newest}. Upgrade seq2lab.")
        return TypeAdapter(shape).validate_python(upgrade(stored))
    except ValidationError as error:
        problem = f"its {printable('.'.join(map(str, error.errors()[0]['loc'])))} is missing or wrong"
    except (ValueError, LookupError, TypeError, RecursionError):
        problem = "it holds no JSON object with a format"
    raise UserError(f"{path} is damaged: {problem}. {remedy}")


def write_stored(path: Path, version: int, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps({"format": version, **content}, indent=2) + "\n")
