"""A line's sentences, and one line from their translations.

sentencex finds the boundaries. The line is cut at their offsets, so no text can be lost.
"""

import re
import textwrap
from itertools import pairwise

import regex
from sentencex import get_sentence_boundaries

from seq2lab.data.languages import base_language

RUN_ON, PIECE = 2000, 200  # characters

# sentencex keeps a quotation or a bracket whole, however many sentences it holds, so it is not shown them.
_OPENING = re.compile(r"""[(\[「『（]|(?<![\w.!?。！？])["'“„‘‚«»](?=\w)|«(?=\s\w)""")
# It lacks the stops of some scripts, the bar that is typed for Hindi's, and "…" before a capital.
_OTHER_STOP = regex.compile(r"(?:[^\P{STerm}.!?。！？]|(?<=\p{Devanagari} ?)\||…(?=\s\p{Lu}))(?=\s)")
# Outside English it may need a capital to start a sentence, which lower-cased text and "2 Hunde" lack.
_AFTER_A_STOP = re.compile(r"(?<=[^.][.!?]\s)\w")
# It would also end a sentence inside an address, and after an initial, some titles or a German ordinal.
_ADDRESS = re.compile(r"(?:[/@]|www\.)[!-~]*$")
_INITIAL = re.compile(r"(?<![\w'’°-])(?:[A-ZÉ]|MM)\.\s?$")
_TITLE = re.compile(r"\b(?:M[rsx]|Mrs|Mmes|Profs|Amb|Atty|Assoc|Ft|Frl|Dipl|Dña|[Mm]evr)\.\s?$")
_FRENCH_TITLE = re.compile(r"\b(?:(?i:mmes?|mlles?|mr|dre?|pr|mgr|ste?)|Prof|Me)\.\s?$")
_GERMAN_ORDINAL = re.compile(
    r"\b(?:d(?:er|ie|as|e[mns])|[ai]m|vom|zu[mr]|beim|bis|(?:[ms]?ein|ihr)(?:e[mnrs]?)?) \d{1,3}\.\s$", re.I
)
_FULL_WIDTH_STOP = re.compile(r"\S[。｡．！？][」』）”’]*$")


def split_sentences(line: str, language: str) -> list[str]:
    """The sentences of a cleaned line; none if it is blank. An unknown language is split as English."""
    language = base_language(language)
    shown = _OTHER_STOP.sub("!", _OPENING.sub("*", line))
    if language == "de" or (language != "en" and line.islower()):
        shown = _AFTER_A_STOP.sub(_capital, shown)
    starts = sorted({found["start_index"] for found in get_sentence_boundaries(language, shown)} - {0})
    cuts = [0]
    for start, end in pairwise([*starts, len(line)]):
        if _is_boundary(line[cuts[-1] : start], line[start:end], language):
            cuts.append(start)
    return [line[start:end].strip() for start, end in pairwise([*cuts, len(line)]) if line]


def cut_run_on(sentence: str) -> list[str]:
    """Text without stops, in pieces. Searched whole, it takes quadratic time, and most of it is lost."""
    return textwrap.wrap(sentence, PIECE, break_on_hyphens=False) if len(sentence) > RUN_ON else [sentence]


def join_sentences(sentences: list[str]) -> str:
    """With a space between them, except after the full-width stops of Chinese and Japanese."""
    spaced = (text if _FULL_WIDTH_STOP.search(text) else f"{text} " for text in sentences if text)
    return "".join(spaced).removesuffix(" ")


def _capital(found: re.Match[str]) -> str:
    return "X" if found[0].isdecimal() else found[0].upper()[0]


def _is_boundary(before: str, after: str, language: str) -> bool:
    if not any(map(str.isalpha, before)) or not any(map(str.isalnum, after)):
        return False  # a list's "2." joins what follows, and ":)" what went before
    if before.rstrip()[-1] in "\"'”“’»«)" and after[0].islower() and not before.islower():
        return False  # "Why?" she asked.
    if before[-1] in "」』" and after[0] in "とっ":
        return False  # the same in Japanese
    ending = before[-100:]
    is_initial = language != "en" and _INITIAL.search(ending)  # sentencex knows the English ones
    is_ordinal = language == "de" and _GERMAN_ORDINAL.search(ending)
    is_title = _TITLE.search(ending) or (language == "fr" and _FRENCH_TITLE.search(ending))
    return not (is_initial or is_title or is_ordinal or _ADDRESS.search(ending))
