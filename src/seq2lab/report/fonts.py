"""Making any text drawable by matplotlib, with one warning for a script that has no font."""

import logging
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib
from fontTools.unicodedata import script, script_name
from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager, get_font

log = logging.getLogger(__name__)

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
    if _family(character):
        return character
    if character.isalpha():
        _warn_of_script(script_name(script(character)))
    return "\N{REPLACEMENT CHARACTER}"


@cache
def _warn_of_script(name: str) -> None:
    if name not in ("Common", "Inherited", "Unknown"):
        log.warning(
            f"Warning: No font on this machine has the {name} letters of this text, so pictures show "
            f"\ufffd for them. Install one, such as Noto Sans {name} (Debian: fonts-noto-core)."
        )


@cache
def _family(character: str) -> str | None:
    if _covers(_MAIN, character):
        return _MAIN
    return next((family for family in _fallbacks() if _covers(family, character)), None)


@cache
def _fallbacks() -> list[str]:
    """The CJK font that we depend on, then the machine's own, for scripts such as Thai or Devanagari."""
    from noto_cjk_sans_jp_regular import FONT_PATH

    # Matplotlib lists the fonts once, and would never find one that was installed later.
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # a kind of font that it cannot read
            fontManager.addfont(path)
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
