"""The <seg>s of a test set in WMT's SGML or XML, or IWSLT's. The SGML is no XML: it has bare & and <."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seq2lab.data.formats import format_of
from seq2lab.errors import UserError

_START = re.compile(
    r"\s*<(\?xml|(srcset|refset|tstset|mteval)\b|dataset id=|((doc|p)\b[^<>]*>\s*<)*seg id=)", re.I
)
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<tag>seg|doc|src|ref|hyp|srcset|refset|tstset|supplemental|tuv)(?P<attributes>\s[^<>]*)?/?>",
    re.I | re.S,
)
_SEGMENT_END = re.compile(r"</?seg\b[^<>]*>", re.I)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_ESCAPED = re.compile(r"<!\[CDATA\[(.*?)\]\]>|&#?\w+;", re.S)
_ROLES = {"srcset": "src", "refset": "ref", "tstset": "hyp"}

SegmentKey = tuple[int | str, str]  # a segment's document and its id, which its translations share


class Version(NamedTuple):
    """One text of a test set: its source, a reference or a system's output."""

    role: str  # "src", "ref" or "hyp"
    language: str
    author: str


class Segment(NamedTuple):
    """A sentence of one text, with the line where it starts."""

    text: str
    line: int
    version: Version
    key: SegmentKey


def is_test_set(path: Path, start: str) -> bool:
    named = format_of(path) in ("sgml", "xml")
    return bool(_START.match(start)) or (named and start.lstrip().startswith("<"))


def find_segments(path: Path, text: str) -> Iterator[Segment]:
    version, line, position = Version("", "", ""), 1, 0
    document: int | str = 0  # its docid, or else where it starts
    counts: Counter[tuple[Version, int | str]] = Counter()  # numbers the segments that have no id
    while found := _TAG.search(text, position):
        line += text.count("\n", position, found.end())
        position, tag = found.end(), (found["tag"] or "").lower()
        given = {key.lower(): "".join(rest) for key, *rest in _ATTRIBUTE.findall(found["attributes"] or "")}
        if tag == "tuv":
            raise UserError(f"{path} is a translation memory. Give a file with a sentence on each line.")
        if tag == "doc":
            document = given.get("docid", position)
            version = version._replace(author=given.get("sysid", version.author))
        elif tag == "seg":
            content = ""
            if not found[0].endswith("/>"):
                end = _SEGMENT_END.search(text, position)
                if not end or not end[0].startswith("</"):
                    raise UserError(f"{path}, line {line}: a <seg> is not closed. The file may be cut short.")
                content = text[position : end.start()]
            if version.role != "supplemental":
                counts[version, document] += 1
                number = given.get("id") or str(counts[version, document])
                yield Segment(_unescape(content), line, version, (document, number))
            line, position = line + content.count("\n"), position + len(content)
        elif tag:
            author = given.get("translator") or given.get("system") or given.get("refid", "")
            version = Version(_ROLES.get(tag, tag), given.get("lang", ""), author)


def choose_version(
    path: Path, segments: list[Segment], role: str, author: str, lead: dict[SegmentKey, Segment]
) -> list[Segment]:
    """The text by this author, or the file's only text, or else its only one in this role.

    Beside its source, a text has a blank for each sentence that it leaves out. The first of aligned files
    fills `lead`, and the others follow that, since each file may have the documents in its own order.
    """
    versions = list(dict.fromkeys(segment.version for segment in segments))
    if not versions:
        raise UserError(f"{path} is markup, but has no <seg>. Give a file with a sentence on each line.")
    # A file of SGML is one side, and may serve as either. WMT's XML gives languages, and may lack a side.
    if len({version.role for version in versions}) == 1 and not versions[0].language:
        role = versions[0].role
    fitting = [each for each in versions if (each.author == author if author else each.role == role)]
    if len(fitting) != 1:
        names = ", ".join(repr(" ".join(filter(None, version))) for version in versions[:12])
        raise UserError(
            f"{path} holds {names}, where one {role!r} is needed. Name a translator or a system, as "
            f"in {path / 'NAME'}, or save the text as a file with a sentence on each line."
        )
    chosen = [segment for segment in segments if segment.version == fitting[0]]
    by_key = {segment.key: segment for segment in chosen}
    own = {segment.key: segment for segment in segments if segment.version.role == "src"}
    sources = lead if lead.keys() == by_key.keys() else own
    if not lead:
        lead |= own or by_key
    if len(by_key) < len(chosen) or not by_key.keys() <= sources.keys():
        return chosen
    return [by_key.get(key, source._replace(text="")) for key, source in sources.items()]


def _unescape(content: str) -> str:
    text = _ESCAPED.sub(lambda found: html.unescape(found[0]) if found[1] is None else found[1], content)
    return re.sub(r"\s*\n\s*", " ", text).strip(" \t")
