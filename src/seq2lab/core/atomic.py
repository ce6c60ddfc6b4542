"""Writing a file so that a crash or a full disk leaves the old one, never half of the new one."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from seq2lab.core.locks import refuse_if_lease_lost

PAUSES = (0.01, 0.03, 0.1, 0.3, 1, 3, 6)  # seconds between the attempts of `retried`


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an error."""
    path = path.resolve()
    # Beside the target, because a rename is atomic only within one file system.
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        refuse_if_lease_lost()
        retried(partial.replace, path)
    except OSError as error:
        if error.strerror and error.filename in (None, str(partial)):  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        retried(partial.unlink, missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode("utf-8") if isinstance(content, str) else content)


def remove(path: Path) -> None:
    """Delete a file, if it is there."""
    refuse_if_lease_lost()
    retried(path.unlink, missing_ok=True)


def retried(change: Callable[..., object], *arguments: Any, **options: Any) -> object:
    """Windows refuses to rename or delete a file while a virus scanner or a reader has it open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            return change(*arguments, **options)
        time.sleep(pause)
    return change(*arguments, **options)
