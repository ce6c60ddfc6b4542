"""The numbers and addresses of a source that its translation lacks."""

import re
import unicodedata
from collections import Counter

_ADDRESS = re.compile(r"://|^www\.|\w@\w[\w-]*\.\w|\w\w\.(?:com|org|net|edu|gov|info|[a-z]{2})\b")
_ASCII_RUN = re.compile(r"[!-~]+")
# Languages group thousands differently: 1,000 and 1 000 are one number, and 3.5 and 3,5 the same two.
_NUMBER = re.compile(r"\d+(?:[.,'’٬\s]\d{3}(?!\d))*")
_TAGS = re.compile(r"(?<![!-~])[!-~]*(?:[A-Z];\w|\w;[A-Z])[!-~]*")  # of inflection, as in V;IND;PRS;3;SG
_MAY_HOLD_ONE = re.compile(r"\d|://|\.\w")


def lost_in_translation(source: str, translation: str) -> list[str]:
    """URLs, e-mail addresses and numbers, as `source` writes them. A number that is spelt out counts too."""
    if not _MAY_HOLD_ONE.search(source):
        return []
    words = (word.strip("\"'()[]<>.,;:!?") for word in _ASCII_RUN.findall(source))
    lost = [word for word in words if _ADDRESS.search(word) and word not in translation]
    for address in lost:
        source = source.replace(address, "_")
    kept = Counter(map(_digits, _NUMBER.findall(translation)))
    for number in _NUMBER.findall(_TAGS.sub("", source)):
        kept[_digits(number)] -= 1
        if kept[_digits(number)] < 0:
            lost.append(number)
    return lost


def _digits(number: str) -> str:
    return "".join(str(unicodedata.decimal(character, "")) for character in number).lstrip("0")
