"""TMX, the XML in which translation tools exchange their memories."""

import html
from collections.abc import Iterator
from xml.parsers import expat

from seq2lab.data.compression import open_bytes
from seq2lab.data.lines import MAX_LINE_CHARS, decode, too_long
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.records import Record, record_pairs
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError

_CHUNK = 1 << 16
_CODES = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original document's formatting, not its text


def read_tmx(request: Request) -> Iterator[Pair]:
    return record_pairs(request, _units(request))


def _units(request: Request) -> Iterator[Record]:
    memory = _Memory(request)
    for chunk in _chunks(request):
        yield from memory.feed(chunk)
    yield from memory.feed(b"")


def _chunks(request: Request) -> Iterator[bytes | str]:
    """XML names its own encoding, so it goes to the parser as bytes unless the user names another."""
    with open_bytes(request.path) as stream:
        if request.encoding == "utf-8":
            yield from iter(lambda: stream.read(_CHUNK), b"")
            return
        yield from decode(stream, str(request.path), request.encoding, _CHUNK)


class _Memory:
    """Collects translation units from the parser's events. It fetches no DTD and expands no entity."""

    def __init__(self, request: Request) -> None:
        self.path = request.path
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._text
        self.parser.SkippedEntityHandler = lambda name, _: self._text(html.unescape(f"&{name};"))
        self.parser.EntityDeclHandler = self._refuse_entity
        self.finished: list[Record] = []
        self.unit: Record = (0, {})
        self.language = ""
        self.segment: list[str] | None = None  # None outside <seg>
        self.open_codes = 0
        self.since_unit = 0  # how much has been fed since a unit or a segment ended

    def feed(self, chunk: bytes | str) -> list[Record]:
        """The units that `chunk` completes. An empty chunk ends the file."""
        self.since_unit += len(chunk)
        if self.since_unit > 20 * MAX_LINE_CHARS:  # ample for a segment at the limit, escaped and in UTF-16
            raise too_long(f"{self.path}, line {self.parser.CurrentLineNumber}")
        try:
            self.parser.Parse(chunk, not chunk)
        except (expat.ExpatError, ValueError, LookupError) as error:  # the last two for an encoding it lacks
            raise UserError(
                f"{self.path}, line {self.parser.CurrentLineNumber} is not valid XML "
                f"({str(error).partition(': line')[0]}). Correct it, export the memory again, or name its "
                "encoding with data.encoding or --encoding."
            ) from None
        finished, self.finished = self.finished, []
        return finished

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "tu":
            self.unit = (self.parser.CurrentLineNumber, {})
        elif tag == "tuv":
            self.language = attributes.get("xml:lang") or attributes.get("lang", "")  # `lang` in TMX 1.1
        elif tag == "seg":
            self.segment = []
        elif tag in _CODES:
            self.open_codes += 1

    def _end(self, tag: str) -> None:
        if tag == "tu":
            self.finished.append(self.unit)
            self.since_unit = 0
        elif tag == "seg" and self.segment is not None:
            self.unit[1].setdefault(self.language, "".join(self.segment))
            self.segment, self.since_unit = None, 0
        elif tag in _CODES:
            self.open_codes -= 1

    def _text(self, text: str) -> None:
        if self.segment is not None and not self.open_codes:
            self.segment.append(text)

    def _refuse_entity(self, *_: object) -> None:
        raise UserError(
            f"{self.path}, line {self.parser.CurrentLineNumber} declares an entity, which TMX does not "
            "allow. Export the memory again."
        )
