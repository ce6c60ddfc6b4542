"""TMX and XLIFF (1.2 and 2), the XML in which translation tools exchange their memories and their jobs.

A file is streamed unit by unit. No DTD is fetched, and no entity is expanded.
"""

import html
import re
from collections.abc import Container, Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seq2lab.data.lines import BOM, MAX_LINE_CHARS, read_blocks, too_long
from seq2lab.data.readers.markup import own_encoding
from seq2lab.data.readers.request import Request, Row
from seq2lab.errors import UserError

# Inline codes hold the original document's formatting, not its text. Other elements only wrap text.
_PLACEHOLDERS = {"ph", "x", "ut"}
_CODES = {"bpt", "ept", "it", "bx", "ex", "sc", "ec", "cp", *_PLACEHOLDERS}
# What a code for a line break or a tab says of itself: its type, or its content in HTML, RTF or Office XML.
_BREAK = re.compile(
    r"\b(lb|pb|cb|br\d*|cr|lf|tab|par|(new)?line|(line|page|column|soft|hard)?(break|return)|nbsp)\b"
    r"|</?(p|li|div|td|tr|h\d|mq:ch)\b|\\[nrt]\b|&#(9|10|13|x0*[9ad]);",
    re.I,
)
_UNKNOWN = "\0"  # stands for a placeholder that does not say what it is
_UNTRANSLATED = ("new", "needs-translation")

_MOST_BYTES = 20 * MAX_LINE_CHARS  # in a unit or a comment; ample for segments at the limit, escaped
# XML 1.0 forbids these controls, but translation tools export them, bare or as references.
_CONTROLS = re.compile(
    "[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#x0*1?[0-9a-fA-F];|&#x[fF]{3}[efEF];|&#0*(?:[12]?[0-9]|3[01]);"
)

Unit = tuple[int, Element, dict[str, str]]  # its line, the element, and the attributes of those around it


def read_tmx(request: Request) -> Iterator[Row]:
    for line, unit, _ in _read_units(request, {"tu"}):
        cells: dict[str, object] = {}
        for variant in unit.iter("tuv"):
            language = variant.get("xml:lang") or variant.get("lang", "")  # `lang` in TMX 1.1
            cells.setdefault(language, _text(request, variant.find("seg"), unit))
        yield line, cells


def read_xliff(request: Request) -> Iterator[Row]:
    """A segment that still waits for its translation has a blank target."""
    for line, unit, around in _read_units(request, {"trans-unit", "unit"}):
        if (around | unit.attrib).get("translate") == "no":
            continue
        source_lang = around.get("source-language") or around.get("srcLang") or "source"
        target_lang = around.get("target-language") or around.get("trgLang") or "target"
        names = ("source", "target") if source_lang == target_lang else (source_lang, target_lang)
        for source, target, state in _segments(unit):
            texts = [_text(request, source, unit), _text(request, target, unit)]
            # "initial" is XLIFF 2's default, which many tools leave on a real translation.
            if state in _UNTRANSLATED or (state == "initial" and texts[0] == texts[1]):
                texts[1] = ""
            yield line, dict(zip(names, texts, strict=True))


def _segments(unit: Element) -> Iterator[tuple[Element | None, Element | None, str | None]]:
    """The source, the target and the state of each sentence in a unit."""
    if unit.tag == "unit":
        for segment in unit.findall("segment"):
            yield segment.find("source"), segment.find("target"), segment.get("state")
        return
    target = unit.find("target")
    state = None if target is None else target.get("state")
    sources = unit.findall("seg-source//mrk[@mtype='seg']")
    targets = {mark.get("mid"): mark for mark in unit.findall("target//mrk[@mtype='seg']")}
    if sources and targets:
        yield from ((mark, targets.get(mark.get("mid")), state) for mark in sources)
    else:
        yield unit.find("source"), target, state


def _text(request: Request, segment: Element | None, unit: Element) -> str:
    text, *rest = "".join(_pieces(request, segment, unit)).split(_UNKNOWN)
    for piece in rest:  # before a capital, a placeholder is not inside a word
        ended = text[-1:].islower() or text.endswith((".", ":", "!", "?"))
        text += " " + piece if ended and piece[:1].isupper() else piece
    return text


def _pieces(request: Request, segment: Element | None, unit: Element) -> Iterator[str]:
    waiting: list[Element | str] = [] if segment is None else [segment]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif item.tag in _CODES:
            if request.break_codes:
                yield " " if _is_break(item, unit) else _UNKNOWN if item.tag in _PLACEHOLDERS else ""
        elif item.get("mtype") != "x-sdl-deleted":  # a tracked deletion in Trados
            yield item.text or ""
            for child in reversed(item):
                waiting += [child.tail or "", child]


def _is_break(code: Element, unit: Element) -> bool:
    if code.tag == "cp":  # a control character
        return True
    originals = unit.findall("originalData/data")
    stored = [data.text for data in originals if data.get("id") == code.get("dataRef")]
    described = [code.get(name) for name in ("type", "ctype", "subType", "equiv", "equiv-text", "disp")]
    # Of the original markup's attributes only a type says what it is, unlike style="line-height: 2".
    texts = filter(None, (code.text, *stored, *described))
    said = [re.sub(r'(c?type="[^"]*")|"[^"]*"', r"\1", text) for text in texts]
    return any(text.isspace() or _BREAK.search(text) for text in said)


def _read_units(request: Request, tags: Container[str]) -> Iterator[Unit]:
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


def _blank(control: re.Match[str]) -> str:
    """A space, but for a tab or line end, which is allowed, and Word's two kinds of hyphen."""
    name = control[0].strip("&#;")
    code = ord(name) if len(control[0]) == 1 else int(name[1:], 16) if name[0] == "x" else int(name)
    return control[0] if chr(code) in "\t\n\r" else {0x1E: "-", 0x1F: ""}.get(code, " ")
