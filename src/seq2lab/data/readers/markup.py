"""WMT's XML, what any XML says of itself, and the refusal of markup that no reader knows."""

import codecs
import re
from collections.abc import Iterator, Sequence

from seq2lab.data.compression import open_bytes
from seq2lab.data.formats import JSON_OBJECT
from seq2lab.data.lines import join_lines, printable, read_blocks, read_lines
from seq2lab.data.readers.request import Request, Row
from seq2lab.data.segments import SegmentKey, find_segments
from seq2lab.errors import UserError

# A tag that has its line to itself and others below, or a <doc> that is not a row's first cell.
_START = re.compile(
    r"(?:<\?xml[^<>]*>\s*)?(<[a-z!][^<>]*>(?=\s*\n[\s\S]*</)|<(?:doc|!doctype|html)\b[^<>]*>(?!.*\t))", re.I
)
# How a file in UTF-16 begins: with a BOM, or with "<".
_WIDE = {codecs.BOM_LE: "utf-16", codecs.BOM_BE: "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_LCSTS = (
    r"""perl -0777 -ne 'print "$2\t$1\n" while /<summary>\s*(.*?)\s*<\/summary>\s*<short_text>\s*(.*?)\s*"""
    r"""<\/short_text>/gs' FILE > pairs.tsv"""
)


def read_wmt(request: Request) -> Iterator[Row]:
    """A test set's sources and references. Of several references each is named for its author: "A.fr"."""
    path = request.path
    text = join_lines(path, read_lines(path, own_encoding(request)))
    if "<seg" not in text.lower():
        refuse_markup(request, text[:10_000].splitlines())
    segments = [segment for segment in find_segments(path, text) if segment.version.role in ("src", "ref")]
    versions = {segment.version for segment in segments}
    if len({version.role for version in versions}) < 2 or not all(version.language for version in versions):
        raise UserError(
            f"{path} is not TMX, XLIFF or WMT's XML with both sources and references. If it is one side of "
            "a test set, name both files: data.test_source and data.test_target, or --source-file and "
            "--target-file."
        )
    languages = [version.language for version in versions]
    rows: dict[SegmentKey, Row] = {}
    for segment in segments:
        role, language, author = segment.version
        name = f"{author or role}.{language}" if languages.count(language) > 1 else language
        _, cells = rows.setdefault(segment.key, (segment.line, {}))
        if name in cells:
            raise UserError(
                f"{path}, line {segment.line}: two <seg>s of one text have the same id. Correct it."
            )
        cells[name] = segment.text
    return iter(rows.values())


def refuse_markup(request: Request, head: Sequence[str]) -> None:
    """Its tags would otherwise be taken for text."""
    text = "\n".join(head).lstrip()
    if JSON_OBJECT.fullmatch(first := text.partition("\n")[0].strip()) and "\t" not in first:
        raise UserError(f"{request.path} holds JSON. Give it a name that ends in .jsonl.")
    if not (found := _START.match(text)):
        return
    remedy = "Save its pairs as a table, such as JSON Lines."
    if "<short_text>" in text:
        remedy = f"Each <doc> is a pair, as in LCSTS. Make a table of them: {_LCSTS}"
    elif "html" in found[1].lower():
        remedy = "If a download gave this page, fetch the raw file."
    raise UserError(f"{request.path} is markup that begins with {printable(found[1][:40])}. {remedy}")


def root_tag(request: Request) -> str:
    start = next(read_blocks(request.path, own_encoding(request)))
    found = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", start))
    return found[1].lower() if found else ""


def own_encoding(request: Request) -> str:
    """XML names its own encoding, which holds unless the user names one. UTF-16 shows in the first bytes."""
    with open_bytes(request.path) as stream:
        start = stream.read(200)
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    declared = re.match(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf-?16|unicode))([\w.-]+)""", start)
    return _WIDE.get(start[:2]) or request.encoding or (declared[1].decode() if declared else "utf-8")
