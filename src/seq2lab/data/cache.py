"""The cache folder: entries that are built once, and that concurrent jobs share."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, Timeout
from platformdirs import user_cache_dir

from seq2lab.core.atomic import retried
from seq2lab.core.locks import file_lock
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

_MANIFEST = "checksums.json"


def cache_folder() -> Path:
    return Path(os.environ.get("SEQ2LAB_CACHE") or user_cache_dir("seq2lab")).expanduser().absolute()


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Makes a folder of the cache, and turns a failure to write there into a message."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache {cache_folder()}: {error.strerror or error}. "
            "Make room there, or set SEQ2LAB_CACHE to another folder."
        ) from None


@contextmanager
def locked(path: Path, waiting_message: str) -> Iterator[None]:
    """One process at a time may build `path`. The others wait, and say so. Its folder must exist."""
    lock = _lock(path)
    try:
        held = lock.acquire(timeout=2)
    except Timeout:
        log.info(waiting_message)
        held = lock.acquire(poll_interval=0.2)
    with held:
        yield


def file_digest(path: Path) -> str:
    """The SHA-256 of a file of any size."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def cached(key: str, build: Callable[[Path], None]) -> Path:
    """The folder of the entry `key`. If that is missing or damaged, `build` first fills an empty one."""
    entry = cache_folder() / "corpora" / key
    if _is_whole(entry):
        return entry
    with writing_to(entry.parent):
        # Delete what killed jobs left half built. A living job holds the lock of its own.
        for partial in entry.parent.glob("*.partial"):
            with suppress(Timeout), _lock(partial).acquire(timeout=0):
                shutil.rmtree(partial, ignore_errors=True)
        with locked(entry, "Waiting for another job to prepare this corpus."):
            if not _is_whole(entry):  # the job that we waited for may have built it
                _build_aside(entry, build)
    return entry


def _lock(path: Path) -> BaseFileLock:
    return file_lock(path.with_suffix(".lock"))


def _build_aside(entry: Path, build: Callable[[Path], None]) -> None:
    partial = entry.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        build(partial)
        (partial / _MANIFEST).write_text(json.dumps(_checksums(partial)), encoding="utf-8")
        if entry.exists():
            retried(shutil.rmtree, entry)
        retried(partial.rename, entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _checksums(folder: Path) -> dict[str, str]:
    # Hidden files are not ours: a file browser may leave one.
    return {path.name: file_digest(path) for path in folder.glob("[!.]*") if path.name != _MANIFEST}


def _is_whole(entry: Path) -> bool:
    try:
        return bool(json.loads((entry / _MANIFEST).read_bytes()) == _checksums(entry))
    except (OSError, ValueError):
        return False
