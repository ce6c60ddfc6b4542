"""Streams the units of a large XML file as elements. No DTD is fetched, and no entity is expanded."""

import codecs
import html
import re
from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seq2lab.data.compression import open_bytes
from seq2lab.data.lines import BOM, MAX_LINE_CHARS, read_blocks, too_long
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError

_MOST_BYTES = 20 * MAX_LINE_CHARS  # in a unit or a comment; ample for segments at the limit, escaped
# XML 1.0 forbids these controls, but translation tools export them, bare or as references.
_CONTROLS = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x0*1?[0-9a-fA-F];|&#x[fF]{3}[efEF];|&#0*(?:[12]?[0-9]|3[01]);"
)
# How a file in UTF-16 begins: with a BOM, or with "<".
_WIDE = {codecs.BOM_LE: "utf-16", codecs.BOM_BE: "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}

Unit = tuple[int, Element, dict[str, str]]  # its line, the element, and the attributes of those around it


def read_units(request: Request, tags: Container[str]) -> Iterator[Unit]:
    """The elements with one of these tags. Namespace prefixes are left out of all tags."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    opened = [(0, 0, builder.start("", {}))]  # the open elements, with the line and byte where each starts
    finished: list[Unit] = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = builder.start(tag.rpartition(":")[2], attributes)
        opened.append((parser.CurrentLineNumber, parser.CurrentByteIndex, element))

    def end(_: str) -> None:
        line, _byte, element = opened.pop()
        builder.end(element.tag)
        if element.tag in tags:
            finished.append((line, element, dict(item for *_, outer in opened for item in outer.items())))
            del opened[-1][2][:]  # so that the tree does not grow

    def refuse_entity(*_: object) -> None:
        where = f"{request.path}, line {parser.CurrentLineNumber}"
        raise UserError(f"{where} declares an entity, which this format does not allow. Export it again.")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    parser.SkippedEntityHandler = lambda name, _: builder.data(html.unescape(f"&{name};"))
    size = 0
    try:
        for block in read_blocks(request.path, own_encoding(request)):
            block = _CONTROLS.sub(_blank, block if size else block.lstrip(f"{BOM} \t\r\n"))
            parser.Parse(block)
            size += len(block.encode())
            units = ((line, byte) for line, byte, element in opened if element.tag in tags)
            line, byte = next(units, (parser.CurrentLineNumber, parser.CurrentByteIndex))
            if size - byte > _MOST_BYTES:
                raise too_long(f"{request.path}, line {line}")
            yield from finished
            finished.clear()
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(
            f"{request.path}, line {error.lineno} is not valid XML ({expat.ErrorString(error.code)}). "
            "Correct it, or export it again."
        ) from None
    yield from finished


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


def _blank(control: re.Match[str]) -> str:
    """A space, but for a tab or line end, which is allowed, and Word's two kinds of hyphen."""
    name = control[0].strip("&#;")
    code = ord(name) if len(control[0]) == 1 else int(name[1:], 16) if name[0] == "x" else int(name)
    return control[0] if chr(code) in "\t\n\r" else {0x1E: "-", 0x1F: ""}.get(code, " ")
