"""Streams the units of a large XML file as elements. No DTD is fetched, and no entity is expanded."""

import codecs
import html
import re
from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seq2lab.data.compression import open_bytes
from seq2lab.data.lines import BOM, MAX_LINE_CHARS, decode, too_long
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError

_CHUNK = 1 << 16
# XML 1.0 forbids these controls, but translation tools export them, bare or as references.
_CONTROLS = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x0*1?[0-9a-fA-F];|&#x[fF]{3}[efEF];|&#0*(?:[12]?[0-9]|3[01]);"
)
# How a file in UTF-16 begins: with a BOM, or with "<".
_WIDE = {codecs.BOM_LE: "utf-16", codecs.BOM_BE: "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}

Unit = tuple[int, Element, dict[str, str]]  # its line, the element, and the attributes of those around it


def read_units(request: Request, tags: Container[str]) -> Iterator[Unit]:
    """The elements with one of these tags. Namespace prefixes are left out of all tags."""
    parser = _Parser(request, tags)
    for chunk in _chunks(request):
        yield from parser.feed(chunk)
    yield from parser.feed("", last=True)


def root_tag(request: Request) -> str:
    found = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", next(_chunks(request))))
    return found[1].lower() if found else ""


def own_encoding(request: Request) -> str:
    """XML names its own encoding, which holds unless the user names one. UTF-16 shows in the first bytes."""
    with open_bytes(request.path) as stream:
        start = stream.read(200)
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    declared = re.match(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf-?16|unicode))([\w.-]+)""", start)
    return _WIDE.get(start[:2]) or request.encoding or (declared[1].decode() if declared else "utf-8")


def _chunks(request: Request) -> Iterator[str]:
    with open_bytes(request.path) as stream:
        text = ""
        for piece in decode(stream, str(request.path), own_encoding(request), _CHUNK):
            text += piece
            if len(text) >= _CHUNK:
                end = found if (found := text.rfind("&", -12)) > 0 else len(text)  # keeps a reference whole
                yield text[:end]
                text = text[end:]
        yield text


class _Parser:
    """Builds an element for each unit from expat's events, and keeps nothing else."""

    def __init__(self, request: Request, tags: Container[str]) -> None:
        self.path, self.tags = request.path, tags
        self.expat = expat.ParserCreate()
        self.expat.buffer_text = True
        self.expat.StartElementHandler = self._start
        self.expat.EndElementHandler = self._end
        self.expat.CharacterDataHandler = self._text
        self.expat.SkippedEntityHandler = lambda name, _: self._text(html.unescape(f"&{name};"))
        self.expat.EntityDeclHandler = self._refuse_entity
        self.around: list[dict[str, str]] = [{}]
        self.unit = TreeBuilder()
        self.depth = self.line = 0  # of the open unit
        self.held = 0  # characters fed since a unit began, or since text or an end tag outside one
        self.finished: list[Unit] = []

    def feed(self, chunk: str, last: bool = False) -> list[Unit]:
        """The units that `chunk` completes."""
        if not self.held and len(self.around) == 1:
            chunk = chunk.lstrip(f"{BOM} \t\r\n")
        self.held += len(chunk)
        if self.held > 20 * MAX_LINE_CHARS:  # ample for segments at the limit, escaped
            raise too_long(f"{self.path}, line {self.line if self.depth else self.expat.CurrentLineNumber}")
        try:
            self.expat.Parse(_CONTROLS.sub(_blank, chunk), last)
        except expat.ExpatError as error:
            raise UserError(
                f"{self.path}, line {error.lineno} is not valid XML ({expat.ErrorString(error.code)}). "
                "Correct it, or export it again."
            ) from None
        finished, self.finished = self.finished, []
        return finished

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self.depth:
            if tag not in self.tags:
                self.around.append(self.around[-1] | attributes)
                return
            self.unit, self.line, self.held = TreeBuilder(), self.expat.CurrentLineNumber, 0
        self.depth += 1
        self.unit.start(tag, attributes)

    def _end(self, tag: str) -> None:
        if not self.depth:
            self.around.pop()
            self.held = 0
            return
        self.depth -= 1
        element = self.unit.end(tag.rpartition(":")[2])
        if not self.depth:
            self.finished.append((self.line, element, self.around[-1]))

    def _text(self, text: str) -> None:
        if self.depth:
            self.unit.data(text)
        else:  # such as the original document, which XLIFF may embed
            self.held = 0

    def _refuse_entity(self, *_: object) -> None:
        raise UserError(
            f"{self.path}, line {self.expat.CurrentLineNumber} declares an entity, which this format does "
            "not allow. Export it again."
        )


def _blank(control: re.Match[str]) -> str:
    """A space, but for a tab or line end, which is allowed, and Word's two kinds of hyphen."""
    name = control[0].strip("&#;")
    code = ord(name) if len(control[0]) == 1 else int(name[1:], 16) if name[0] == "x" else int(name)
    return control[0] if chr(code) in "\t\n\r" else {0x1E: "-", 0x1F: ""}.get(code, " ")
