"""Language codes, names and scripts, from Unicode's CLDR by way of Babel, and lengths in any script.

Babel and `regex` are imported on first use, so that importing this module costs nothing.
"""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

# Names for the two sides of a corpus. Some are also language codes: "src" is a kind of Sardinian.
SOURCE_NAMES = ("source", "src", "input", "in")
TARGET_NAMES = ("target", "tgt", "trg", "output", "out")

# The scripts that are written without spaces, as the inside of a character class for `regex`.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# CLDR has these locales, but corpora are not written so unless their code says it.
_ROMANISED = ("zh_Latn", "hi_Latn")
# Writing systems that Unicode divides into several scripts, or does not tell apart.
_SCRIPT_PARTS = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Jpan": ("Hani", "Hira", "Kana"),
    "Kore": ("Hang", "Hani"),
}


@lru_cache(maxsize=4096)
def base_language(code: str) -> str:
    """The shortest code: "zh" for "zh-CN", "cmn" or "Chinese". What is no language comes back lower-cased."""
    code = code.strip().lower()
    first = _subtags(code)[0]
    if code in SOURCE_NAMES + TARGET_NAMES or first in SOURCE_NAMES + TARGET_NAMES:
        return code
    for name in (code, first):
        # Codes come before names: "ga" is Irish, though there is a language called Ga.
        known = name if name in _names() or name in _cldr("language_aliases") else _codes().get(name, name)
        short = _subtags(_cldr("language_aliases").get(known, known))[0]
        if short in _names():
            return short
    return code


def language_name(code: str) -> str:
    """The English name of a language, or else the code as it was given."""
    return _names().get(base_language(code), code)


@cache
def name_in(code: str, other: str) -> str:
    """What the language `other` calls the language `code`: "anglais" for "en" in "fr". "" if unknown."""
    from babel import Locale, localedata

    if not is_language(other) or not localedata.exists(base_language(other)):
        return ""
    return Locale(base_language(other)).languages.get(base_language(code), "")


def is_language(code: str) -> bool:
    return base_language(code) in _names()


def length(text: str) -> int:
    """The number of words, where each character of a script written without spaces counts as one."""
    if text.isascii():
        return len(text.split())
    spaced, characters = _pattern(rf"[{UNSPACED}]\p{{M}}*").subn(" ", text)
    return characters + len(spaced.split())


def is_unsegmented(texts: Iterable[str]) -> bool:
    """Whether splitting at spaces would give whole clauses and not words. Segmented Chinese is not so."""
    lines = words = unspaced_words = unspaced_length = 0
    for text in texts:
        lines += 1
        for word in text.split():
            if not word.isascii() and _pattern(f"[{UNSPACED}]").search(word):
                unspaced_words += 1
                unspaced_length += length(word)
            else:
                words += 1
    # A word of Chinese or Japanese has under two characters on average, and one of Thai about three.
    # Lines that have hardly any spaces get less benefit of the doubt.
    longest_average = 4 if words + unspaced_words > 1.5 * lines else 2.5
    return unspaced_length > words and unspaced_length > longest_average * unspaced_words


def script_share(texts: Iterable[str], code: str) -> float | None:
    """The share of the texts with letters that are in the language's script; None if there is no saying."""
    scripts = _scripts(code)
    starts = (text[:500] for text in texts)  # enough to tell, and quick however long a text is
    lettered = [text for text in starts if _pattern(r"\p{L}").search(text)]
    if not scripts or not lettered:
        return None
    own = "".join(rf"\p{{Script={script}}}" for script in scripts)

    def fits(text: str) -> bool:
        # Latin names in Chinese or Russian neither count against it nor make it English.
        foreign = _pattern(rf"[^\P{{L}}\p{{Latin}}{own}][^\s{own}]*").findall(text)
        return length(" ".join(_pattern(f"[{own}]+").findall(text))) >= max(1, length(" ".join(foreign)))

    return sum(map(fits, lettered)) / len(lettered)


@cache
def _scripts(code: str) -> tuple[str, ...]:
    """The scripts that a language is written in, or the one that its code names, as in "zh-Latn"."""
    from babel import localedata

    if not is_language(code):
        return ()
    language = base_language(code)
    named = _script_subtags(code)
    if not named:
        # Serbian, for one, has a locale in Cyrillic and another in Latin.
        locales = [name for name in localedata.locale_identifiers() if name.startswith(f"{language}_")]
        usual = [_cldr("likely_subtags").get(language, ""), *locales]
        named = {
            script for name in usual if not name.startswith(_ROMANISED) for script in _script_subtags(name)
        }
    parts = {part for script in named for part in _SCRIPT_PARTS.get(script, (script,))}
    return tuple(sorted(filter(_is_unicode_script, parts)))


def _script_subtags(code: str) -> set[str]:
    return {tag.title() for tag in _subtags(code)[1:]} & _script_codes()


def _is_unicode_script(script: str) -> bool:
    import regex

    try:
        _pattern(rf"\p{{Script={script}}}")
    except regex.error:
        return False
    return True


def _subtags(code: str) -> list[str]:
    return re.split(r"[-_]|\s*\(", code)


@cache
def _pattern(expression: str) -> Any:
    import regex

    return regex.compile(expression)


def _cldr(table: Any) -> Any:
    from babel.core import get_global

    return get_global(table)


@cache
def _names() -> dict[str, str]:
    from babel import Locale

    return dict(Locale("en").languages)


@cache
def _codes() -> dict[str, str]:
    return {name.lower(): code for code, name in _names().items()}


@cache
def _script_codes() -> set[str]:
    from babel import Locale

    return set(Locale("en").scripts)
