"""XML: TMX and XLIFF (1.2 and 2), in which translation tools exchange their work, and WMT's test sets.

The first two are streamed unit by unit. No DTD is fetched, and no entity is expanded.
"""

import codecs
import html
import re
from collections.abc import Container, Iterator, Sequence
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from seq2lab.data.compression import open_bytes
from seq2lab.data.formats import JSON_OBJECT
from seq2lab.data.lines import BOM, MAX_LINE_CHARS, join_lines, printable, read_blocks, read_lines, too_long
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


def read_xml(request: Request) -> Iterator[Row]:
    """A file that is called just .xml shows its format by its root's tag."""
    start = next(read_blocks(request.path, _own_encoding(request)))
    root = re.search(r"<(?:\w+:)?(\w+)", re.sub(r"(?s)<!--.*?-->", "", start))
    return {"tmx": read_tmx, "xliff": read_xliff}.get(root[1].lower() if root else "", read_wmt)(request)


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
        for block in read_blocks(request.path, _own_encoding(request)):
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


def read_wmt(request: Request) -> Iterator[Row]:
    """A test set's sources and references. Of several references each is named for its author: "A.fr"."""
    path = request.path
    text = join_lines(path, read_lines(path, _own_encoding(request)))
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


def _own_encoding(request: Request) -> str:
    """XML names its own encoding, which holds unless the user names one. UTF-16 shows in the first bytes."""
    with open_bytes(request.path) as stream:
        start = stream.read(200)
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    declared = re.match(rb"""<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf-?16|unicode))([\w.-]+)""", start)
    return _WIDE.get(start[:2]) or request.encoding or (declared[1].decode() if declared else "utf-8")
