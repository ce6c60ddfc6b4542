"""Lines of text from files and streams, and the one cleaning that training, translating and scoring share."""

import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, zip_longest
from pathlib import Path
from typing import BinaryIO

from seq2lab.data.compression import MAX_WHOLE_BYTES, on_disk, open_bytes, split_part, too_large
from seq2lab.data.formats import format_of, is_table, refuse_table
from seq2lab.data.segments import Segment, SegmentKey, choose_version, find_segments, is_test_set
from seq2lab.errors import UserError

MAX_LINE_CHARS = 100_000  # in any file
MAX_SENTENCE_CHARS = 10_000  # in anything that is to be translated

BLOCK_CHARS = 1 << 16

BOM = "\ufeff"
_HEAD = 50  # lines that show whether a file is markup
_STRAY_RETURNS = 5  # more CRs in a first line are line ends

BREAKS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_SPACES = re.compile("  +")
_SURROGATES = re.compile("[\ud800-\udfff]")
_INVISIBLE = re.compile("[\\s\u200b\u2060]*")
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Text as a model sees it: NFC, on one line, with single spaces and none at the ends.

    No-break spaces, zero-width joiners and full-width punctuation are part of a language, and stay.
    """
    if not text.isprintable():  # most lines skip the slower steps
        text = BREAKS.sub(" ", text.replace(BOM, ""))
        text = _SURROGATES.sub("\ufffd", text)  # half an emoji, left by a JSON escape
        if _INVISIBLE.fullmatch(text):
            return ""
    if "  " in text:
        text = _SPACES.sub(" ", text)
    return unicodedata.normalize("NFC", text).strip()


def printable(text: str) -> str:
    """Text for a terminal: what could move the cursor, recolour or reorder a line is shown as an escape."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def require_file(path: Path) -> None:
    """Refuse a missing file as reading it would. A pipe is left unopened."""
    if not on_disk(path).exists():
        next(read_lines(path))


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UserError(
            f"There is no text encoding {encoding!r}. Give data.encoding or --encoding a name such as "
            "utf-8, utf-16, cp1252 or gbk."
        ) from None


def _decode(stream: BinaryIO, name: str, encoding: str | None, size: int) -> Iterator[str]:
    """The lines of a stream with their ends, a long one in pieces of `size`. The stream is left open."""
    check_encoding(encoding)
    encoding = encoding or "utf-8"
    # Only LF ends a line: a lone CR or U+2028 inside a sentence must not shift the lines after it.
    text = io.TextIOWrapper(stream, encoding, newline="\n")
    line = 1
    try:
        while piece := text.readline(size):
            if line <= 2 and _is_mostly_controls(piece.rstrip("\r\n")):
                raise UnicodeError
            yield piece
            line += piece[-1] == "\n"
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # in a block of bytes that goes on from this line
            line += error.object[: error.start].decode(error.encoding, "ignore").count("\n")
        raise UserError(
            f"{name}, line {line} is not {encoding} text. Save the file as UTF-8, or name its encoding "
            "(such as cp1252, gbk, utf-16 or utf-16-le) with data.encoding or --encoding."
        ) from None
    finally:
        if not stream.closed:
            text.detach()


def stream_lines(
    stream: BinaryIO, name: str, encoding: str | None = None, limit: int = MAX_LINE_CHARS
) -> Iterator[str]:
    """The lines of a stream, less BOM and line end, each as soon as it arrives. `name` is for messages."""
    longest = limit + len(f"{BOM}\r\r\n")
    number = returns = 0
    for number, line in enumerate(_decode(stream, name, encoding, longest + 1), 1):
        bare = line.lstrip(BOM).rstrip("\r\n")
        if number == 1:
            returns = bare.count("\r")
            if returns > (_STRAY_RETURNS if line.endswith("\n") else 0):
                raise _ends_in_cr(name)
        # The second test is for a line that was cut short, and only seems to fit without its BOMs.
        if len(bare) > limit or len(line) > longest:
            raise too_long(f"{name}, line {number}", limit)
        if line != BOM:
            yield bare
    if number == 1 and returns:  # an editor has put one LF after the last line
        raise _ends_in_cr(name)


def read_lines(path: Path, encoding: str | None = None, limit: int = MAX_LINE_CHARS) -> Iterator[str]:
    """Every line of a plain or compressed file, less BOM and line end."""
    with open_bytes(path) as stream:
        yield from stream_lines(stream, str(path), encoding, limit)


def read_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """The text of a file in blocks of about BLOCK_CHARS, none of which ends inside a reference like &#11;."""
    with open_bytes(path) as stream:
        text = ""
        for piece in _decode(stream, str(path), encoding, BLOCK_CHARS):
            text += piece
            if len(text) >= BLOCK_CHARS:
                end = found if (found := text.rfind("&", -12)) > 0 else len(text)
                yield text[:end]
                text = text[end:]
        yield text


def read_segments(
    path: Path,
    encoding: str | None = None,
    limit: int = MAX_LINE_CHARS,
    role: str = "src",
    lead: dict[SegmentKey, Segment] | None = None,
    tags: bool = True,
) -> Iterator[str]:
    """The sentences of a file: its lines, or the <seg>s of a test set in SGML or XML.

    `role` is "src", "ref" or "hyp", and chooses among the texts of a WMT file that holds them all. So does
    a path such as test.xml/B, which names a translator or a system. Aligned files share one `lead`.
    A table is refused. A source may have one tab, if that could stand before its `tags`.
    """
    path, author = split_part(path)
    if format_of(path) not in ("text", "sgml", "xml", "po"):
        raise is_table(path)
    lines = read_lines(path, encoding, max(limit, MAX_LINE_CHARS))
    head = list(islice(lines, _HEAD))
    start = "\n".join(head).lstrip()
    if format_of(path) == "po" and start.startswith(("#", "msgid")):  # "po" may be a label
        raise is_table(path)
    numbered: Iterable[tuple[int, str]] = enumerate(chain(head, lines), 1)
    if is_test_set(path, start):
        segments = list(find_segments(path, join_lines(path, chain(head, lines))))
        segments = choose_version(path, segments, role, author, {} if lead is None else lead)
        numbered = ((segment.line, segment.text) for segment in segments)
    else:
        refuse_table(path, head, most_tabs=int(tags and role == "src"))
    for number, sentence in numbered:
        if len(sentence) > limit:
            raise too_long(f"{path}, line {number}", limit)
        yield sentence


def join_lines(path: Path, lines: Iterable[str]) -> str:
    """The text of a file in a format that cannot be streamed."""
    text = io.StringIO()
    for line in lines:
        text.write(line + "\n")
        if text.tell() > MAX_WHOLE_BYTES:
            raise too_large(path, "Split it, or save its sentences as plain lines.")
    return text.getvalue()


def read_parallel(
    paths: Sequence[Path],
    encoding: str | None = None,
    limit: int = MAX_LINE_CHARS,
    *roles: str,
    tags: bool = True,
) -> Iterator[tuple[str, ...]]:
    """The sentences of aligned files side by side. They may differ only by blank lines at the end.

    `roles` are those of the first files, as in `read_segments`: by default "src". The others are references.
    """
    lead: dict[SegmentKey, Segment] = {}
    with_roles = zip(paths, chain(roles or ["src"], repeat("ref")), strict=False)
    rows = zip_longest(*(read_segments(path, encoding, limit, role, lead, tags) for path, role in with_roles))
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


def too_long(where: str, limit: int = MAX_LINE_CHARS) -> UserError:
    remedy = "Shorten it" if limit > MAX_LINE_CHARS else "Split it into sentences"  # a document is not split
    return UserError(f"{where} is longer than the limit of {limit:,} characters. {remedy}.")


def _is_mostly_controls(line: str) -> bool:
    """Whether a line is no text. UTF-16 without a BOM can be valid UTF-8, with a control in each letter."""
    return bool(line) and min(line) < "\t" and sum(character < " " for character in line) * 3 >= len(line)


def _ends_in_cr(name: str) -> UserError:
    return UserError(f"{name} ends its lines with CR alone. Save it with LF or CRLF (Excel: CSV UTF-8).")
