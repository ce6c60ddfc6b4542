"""Lines of text from files and streams, and the one cleaning that training, translating and scoring share."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, zip_longest
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from seq2lab.data.encoding import NotUtf8, is_utf8
from seq2lab.errors import UserError

MAX_LINE_CHARS = 100_000  # in any file
MAX_SENTENCE_CHARS = 10_000  # in anything that is to be translated

BOM = "\ufeff"

# Bytes are decoded a block at a time, so an exception would not tell the line. Bad bytes are decoded to
# this mark instead, a lone surrogate that valid text never holds.
_BAD_BYTES = "\udcff"
codecs.register_error("seq2lab.mark", lambda error: (_BAD_BYTES, cast(UnicodeDecodeError, error).end))

_BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SPACES = re.compile("  +")
_SURROGATES = re.compile("[\ud800-\udfff]")
_INVISIBLE = re.compile("[\\s\u200b\u2060]*")
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Text as a model sees it: NFC, on one line, with single spaces and none at the ends.

    No-break spaces, zero-width joiners and full-width punctuation are part of a language, and stay.
    """
    if not text.isprintable():  # most lines skip the slower steps
        text = _BREAKS.sub(" ", text.replace(BOM, ""))
        text = _SURROGATES.sub("\ufffd", text)  # half an emoji, left by a JSON escape
        if _INVISIBLE.fullmatch(text):
            return ""
    if "  " in text:
        text = _SPACES.sub(" ", text)
    return unicodedata.normalize("NFC", text).strip()


def printable(text: str) -> str:
    """Text for a terminal: what could move the cursor, recolour or reorder a line is shown as an escape."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def read_lines(path: Path, encoding: str = "utf-8", limit: int = MAX_LINE_CHARS) -> Iterator[str]:
    """Every line of a plain or gzipped file, less BOM and line end."""
    with open_bytes(path) as stream:
        yield from stream_lines(stream, str(path), encoding, limit)


def stream_lines(
    stream: BinaryIO, name: str, encoding: str = "utf-8", limit: int = MAX_LINE_CHARS
) -> Iterator[str]:
    """The lines of a stream, each as soon as it arrives. `name` is for messages."""
    longest = limit + len(f"{BOM}\r\r\n")
    with decoded(stream, name, encoding) as text:
        for number, line in enumerate(_split(text, name, longest), 1):
            check_decoded(line, name, number, encoding)
            bare = line.lstrip(BOM).rstrip("\r\n")
            # The second test is for a line that was cut short, and only seems to fit without its BOMs.
            if len(bare) > limit or len(line) > longest:
                raise too_long(f"{name}, line {number}", limit)
            yield bare


def read_parallel(
    paths: Sequence[Path], encoding: str = "utf-8", limit: int = MAX_LINE_CHARS
) -> Iterator[tuple[str, ...]]:
    """Aligned files side by side. They may differ in length only by blank lines at the end."""
    rows = zip_longest(*(read_lines(path, encoding, limit) for path in paths))
    for shared, row in enumerate(rows):
        if None not in row:
            yield row
            continue
        counts = [shared] * len(paths)
        for number, rest in enumerate(chain([row], rows), shared + 1):
            counts = [number if line and clean(line) else n for line, n in zip(rest, counts, strict=True)]
        if max(counts) > shared:
            sizes = ", ".join(f"{path} has {n} lines" for path, n in zip(paths, counts, strict=True))
            raise UserError(f"The files are not aligned: {sizes}. Each needs one line for every sentence.")


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The bytes of a file or a pipe, unpacked if its name ends in .gz."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file in it.")
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(BinaryIO, stream)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"There is no file {path}. Check the path.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is damaged, cut short or not gzip. Copy or download it again.") from None


@contextmanager
def decoded(stream: BinaryIO, name: str, encoding: str) -> Iterator[TextIO]:
    """A stream as text, which is left open afterwards. Pass what is read through `check_decoded`."""
    watched = stream if is_utf8(encoding) else cast(BinaryIO, NotUtf8(stream, name, encoding))
    try:
        # Only LF ends a line: a lone CR or U+2028 inside a sentence must not shift the lines after it.
        text = io.TextIOWrapper(watched, encoding, errors="seq2lab.mark", newline="\n")
    except LookupError:
        raise UserError(
            f"There is no text encoding {encoding!r}. Give data.encoding or --encoding a name such as "
            "utf-8, utf-16, cp1252 or gbk."
        ) from None
    try:
        yield text
    except UnicodeError:  # UTF-16 and UTF-32 raise this by themselves when the BOM is missing
        raise _wrong_encoding(name, 1, encoding) from None
    finally:
        if not stream.closed:
            text.detach()


def check_decoded(text: str, name: str, line: int, encoding: str) -> None:
    """Refuse `text`, which starts at `line`, if it was decoded from bytes that are not in `encoding`."""
    if _BAD_BYTES in text:
        raise _wrong_encoding(name, line + text.count("\n", 0, text.index(_BAD_BYTES)), encoding)
    if line == 1 and text.count("\0") * 3 > len(text):  # UTF-16 without a BOM can pass for UTF-8
        raise _wrong_encoding(name, line, encoding)


def too_long(where: str, limit: int = MAX_LINE_CHARS) -> UserError:
    return UserError(f"{where} is longer than the limit of {limit:,} characters. Split it into sentences.")


def _wrong_encoding(name: str, line: int, encoding: str) -> UserError:
    return UserError(
        f"{name}, line {line} is not {encoding} text. Save the file as UTF-8, or name its encoding "
        "(such as cp1252, gbk or utf-16) with data.encoding or --encoding."
    )


def _split(text: TextIO, name: str, longest: int) -> Iterator[str]:
    """Lines with their ends. One of more than `longest` characters is never read whole."""
    pieces = iter(lambda: text.readline(longest + 1), "")
    first = next(pieces, "")
    # An editor may have put one LF after the last line of a file whose lines end in CR.
    if first.rstrip("\r\n").count("\r") <= first.endswith("\n"):
        return chain([first] if first.lstrip(BOM) else [], pieces)
    second = next(pieces, "")
    if first.endswith("\n") and second:
        if first.count("\r") > 5:  # too many to be strays inside one sentence
            raise UserError(f"{name} ends some lines with CR and others with LF. Save it with one kind.")
        return chain([first, second], pieces)
    return _split_at_cr(chain([first, second], pieces), longest)


def _split_at_cr(pieces: Iterator[str], longest: int) -> Iterator[str]:
    """The lines of a file saved in the classic Macintosh way, as Excel still offers."""
    rest = ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\r")
        yield from (line.lstrip("\n") for line in lines)
        if len(rest) > longest:
            break
    if rest.strip("\n"):
        yield rest
