"""Making any text drawable by matplotlib, with no empty boxes and no warnings."""

import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from noto_cjk_sans_jp_regular import FONT_PATH

_MAIN = "DejaVu Sans"  # comes with matplotlib
_CJK = "Noto Sans CJK JP"  # despite its name it covers Chinese and Korean too
_INVISIBLE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # Unicode's controls, format marks, surrogates and line breaks
_JOINERS = "\u200c\u200d"  # format marks, but part of ordinary spelling in Persian and in Indic scripts


def drawable(text: str) -> tuple[str, list[str]]:
    """The text with a visible stand-in for each character that cannot be drawn, and the fonts it needs."""
    shown = "".join(map(_stand_in, text))
    families = (_family(character) for character in shown)
    return shown, list(dict.fromkeys([_MAIN, *filter(None, families)]))


def _stand_in(character: str) -> str:
    if unicodedata.category(character) in _INVISIBLE and character not in _JOINERS:
        return ascii(character)[1:-1]
    return character if _family(character) else "\N{REPLACEMENT CHARACTER}"


@cache
def _family(character: str) -> str | None:
    if _covers(_MAIN, character):
        return _MAIN
    return next((family for family in _fallbacks() if _covers(family, character)), None)


@cache
def _fallbacks() -> list[str]:
    """The CJK font that we depend on, then the machine's own, for scripts such as Thai or Devanagari."""
    # Matplotlib's other fonts are for mathematics or placeholders, and put odd shapes at letters' codes.
    bundled = Path(matplotlib.get_data_path())
    installed = {
        font.name
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and bundled not in Path(font.fname).parents
    }
    fontManager.addfont(str(FONT_PATH))
    return [_CJK, *sorted(installed)]


def _covers(family: str, character: str) -> bool:
    font = get_font(findfont(FontProperties(family=[family], style="normal", weight="normal")))
    return font.get_char_index(ord(character)) != 0
