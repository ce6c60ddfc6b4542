"""Files as bytes, plain or compressed. A file inside a zip archive has the path ARCHIVE.zip/NAME."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from xopen import xopen

from seq2lab.errors import UserError

MAX_WHOLE_BYTES = 32 << 20  # of anything that cannot be streamed, once it is unpacked

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")

_POINTER_BYTES = 40  # that show a pointer of Git LFS
_STREAMS = (".gz", ".bz2", ".xz", ".zst")
_OTHER_ARCHIVES = (".tar", ".tgz", ".7z", ".rar")
# What accompanies a corpus in an archive: notes, the hidden files of macOS, and OPUS's ids and scores.
_NOT_DATA = re.compile(
    r"(^|/)(__MACOSX/|\.(?!/)|Thumbs\.db|(_about|readme|licen[cs]e|copying|citation|notice|info|changelog)(\.\w+)?$)"
    r"|(/|\.(ids|scores|md|pdf))$",
    re.I,
)


def user_path(name: str) -> Path:
    # No shell expands the ~ in an override. Unlike Path.expanduser, this lets a file's name start with one.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def plain_name(path: Path) -> str:
    """The name of a file once it is unpacked: "train.en" for train.en.xz."""
    return path.stem if path.suffix.lower() in (*_STREAMS, ".zip") else path.name


def extension(path: Path) -> str:
    return Path(plain_name(path)).suffix.lower()


def split_part(path: Path) -> tuple[Path, str]:
    """The file and the part of it that a path names: a sheet in book.xlsx/NAME, a text in test.xml/NAME."""
    file = path.parent
    if extension(file) in (*WORKBOOKS, ".xml", ".sgm") and not (file.is_dir() or is_archive(file)):
        return file, path.name
    return path, ""


def is_packed(path: Path) -> bool:
    return plain_name(path) != path.name or archive_of(path) != path


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def archive_of(path: Path) -> Path:
    """The archive that holds `path`, or else `path` itself."""
    return next(filter(is_archive, path.parents), path)


def on_disk(path: Path) -> Path:
    """The file that holds a sheet or an archive's member, or else `path` itself."""
    return archive_of(split_part(path)[0])


def members(archive: Path) -> list[Path]:
    """The files of an archive that may hold text to read."""
    with _reading(archive), archive.open("rb") as stream:
        _refuse_pointer(archive, stream.peek())
        names = zipfile.ZipFile(stream).namelist()
    return [archive / name for name in sorted(names) if not _NOT_DATA.search(name)]


def beside(path: Path) -> list[Path]:
    """What lies in the same folder as `path`, on disk or in an archive."""
    if (archive := archive_of(path)) != path:
        return [file for file in members(archive) if file.parent == path.parent]
    return sorted(path.parent.iterdir()) if path.parent.is_dir() else []


def is_file(path: Path) -> bool:
    """A pipe counts, and so does a member of an archive."""
    return (path.exists() and not path.is_dir()) or (archive_of(path) != path and path in beside(path))


def only_member(archive: Path) -> Path:
    found = members(archive)
    if len(found) == 1:
        return found[0]
    names = ", ".join(repr(file.relative_to(archive).as_posix()) for file in found[:12]) or "no text"
    raise UserError(f"{archive} holds {names}. Name what to read, as in {archive / 'NAME'}.")


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The bytes of a file or a pipe, unpacked as its name says."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file in it.")
    if is_archive(path):
        path = only_member(path)
    if extension(path) in _OTHER_ARCHIVES:
        raise UserError(f"{path} is an archive, but not a zip. Unpack it, and name the file inside.")
    archive, suffix = archive_of(path), path.suffix.lower()
    with _reading(path), ExitStack() as stack:
        stream = stack.enter_context(archive.open("rb"))
        if archive != path:
            _refuse_pointer(archive, stream.peek())
            opened = zipfile.ZipFile(stream)
            name = next((name for name in opened.namelist() if archive / name == path), None)
            if name is None:
                raise FileNotFoundError
            try:
                stream = stack.enter_context(opened.open(name))  # type: ignore[arg-type]
            except RuntimeError:
                raise UserError(f"{archive} has a password or an unusual compression. Unpack it.") from None
        _refuse_pointer(path, stream.peek(_POINTER_BYTES))
        if suffix in _STREAMS:
            stream = stack.enter_context(xopen(stream, "rb", format=suffix[1:], threads=0))  # type: ignore[arg-type]
        yield stream


def too_large(where: object, remedy: str, limit: int = MAX_WHOLE_BYTES) -> UserError:
    return UserError(f"{where} must be read whole, and is over the limit of {limit >> 20} MB. {remedy}")


@contextmanager
def compressed(file: BinaryIO, path: Path) -> Iterator[BinaryIO]:
    """Writes to the open `file`, compressed as the name of `path` says. `file` stays open."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with (
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
            archive.open(path.stem, "w", force_zip64=True) as member,
        ):
            yield cast(BinaryIO, member)
    elif suffix in _STREAMS:
        with xopen(file, "wb", format=suffix[1:], threads=0) as stream:
            yield stream
    else:
        yield file


def _refuse_pointer(path: Path, start: bytes) -> None:
    if re.match(rb"(\xef\xbb\xbf)?version https://git-lfs\.", start):
        raise UserError(
            f"{path} is only a pointer of Git LFS. Install that, and run `git lfs pull` in the clone."
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"There is no file {path}. Check the path.") from None
    except Exception as error:
        # Every decompressor has errors of its own, and xopen chooses among several for one format.
        if not is_packed(path) or isinstance(error, UserError | UnicodeError | PermissionError | MemoryError):
            raise
        raise UserError(
            f"{path} is damaged, cut short or not compressed as its name says. Copy or download it again."
        ) from None
