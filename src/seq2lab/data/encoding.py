"""Noticing UTF-8 under another encoding's name. cp1252 or GBK would decode it, without error, to garbage."""

import codecs
import io
import re
from typing import BinaryIO

from seq2lab.errors import UserError

# Evidence is counted in distinct characters. About one GBK character in seven is a two-byte UTF-8 sequence by
# chance, and so counts 1. A longer sequence is far rarer, and counts 3.
_CERTAIN = 12  # whatever the rest of the file holds
_PLAIN = 6  # in a whole file
_NON_ASCII = re.compile("[^\0-\x7f]")
# Western text has too few distinct characters for that: an accent within a word, or a curly quote or dash.
_WESTERN = re.compile("[A-Za-z][\xa0-\u017f]|[\xa0-\u017f][A-Za-z]|[\u2010-\u2027\u20ac]")
_LATIN = re.compile("[\xa0-\u017f]")


def is_utf8(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError:
        return False


class NotUtf8(io.BufferedIOBase):
    """Passes on the bytes of a stream that is said to be in `encoding`, and raises if they are UTF-8."""

    def __init__(self, stream: BinaryIO, name: str, encoding: str) -> None:
        self._read = getattr(stream, "read1", stream.read)  # read1 does not wait for a terminal's next line
        self._name, self._encoding = name, encoding
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._at_start = self._valid = True
        self._characters: set[str] = set()
        self._western = False

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        data: bytes = self._read(size)
        if (self._at_start and data.startswith(codecs.BOM_UTF8)) or (self._valid and self._shows_utf8(data)):
            raise UserError(
                f"{self._name} is UTF-8, not {self._encoding}. Leave out data.encoding or --encoding. It "
                f"holds for all the files, so first save any that are {self._encoding} as UTF-8."
            )
        self._at_start = False
        return data

    def _shows_utf8(self, data: bytes) -> bool:
        """Whether the bytes so far settle it. Empty `data` is the end of the stream."""
        try:
            text = self._decoder.decode(data, final=not data)
        except UnicodeDecodeError:
            self._valid = False
            return False
        if not text.isascii():
            self._characters.update(_NON_ASCII.findall(text))
            self._western = self._western or bool(_WESTERN.search(text))
        evidence = sum(1 if character < "\u0800" else 3 for character in self._characters)
        if data or not evidence:
            return evidence >= _CERTAIN
        # With one byte for a character, even a lone "à" or "£" takes a pair as unlikely as "Ã " or "Â£".
        one_byte = not "中".encode(self._encoding, "ignore")
        lone = one_byte and (evidence >= 3 or any(map(_LATIN.match, self._characters)))
        return evidence >= _PLAIN or self._western or lone
