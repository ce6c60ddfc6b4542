"""Language codes, names and scripts, from Unicode's CLDR by way of Babel, and lengths in any script."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

import regex
from babel import Locale, localedata
from babel.core import get_global

_ENGLISH = Locale("en")
_NAMES = dict(_ENGLISH.languages)
_CODES = {name.lower(): code for code, name in _NAMES.items()}
_ALIASES = get_global("language_aliases")

# Names for the two sides of a corpus. Some are also language codes: "src" is a kind of Sardinian.
SOURCE_NAMES = ("source", "src", "input", "in")
TARGET_NAMES = ("target", "tgt", "trg", "output", "out")

# The scripts that are written without spaces, as the inside of a character class for `regex`.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
LETTER = regex.compile(rf"[\w--[{UNSPACED}]]", regex.V1)  # of a word whose edges show; also a digit
_UNSPACED_CHARACTER = regex.compile(rf"[{UNSPACED}]\p{{M}}*")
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
        known = name if name in _NAMES or name in _ALIASES else _CODES.get(name, name)
        if (short := _subtags(_ALIASES.get(known, known))[0]) in _NAMES:
            return short
    return code


def language_name(code: str) -> str:
    """The English name of a language, or else the code as it was given."""
    return _NAMES.get(base_language(code), code)


@cache
def name_in(code: str, other: str) -> str:
    """What the language `other` calls the language `code`: "anglais" for "en" in "fr". "" if unknown."""
    if not is_language(other) or not localedata.exists(base_language(other)):
        return ""
    return Locale(base_language(other)).languages.get(base_language(code), "")


def is_language(code: str) -> bool:
    return base_language(code) in _NAMES


def length(text: str) -> int:
    """The number of words, where each character of a script written without spaces counts as one."""
    if text.isascii():
        return len(text.split())
    spaced, characters = _UNSPACED_CHARACTER.subn(" ", text)
    return characters + len(spaced.split())


def is_unsegmented(texts: Iterable[str]) -> bool:
    """Whether splitting at spaces would give whole clauses and not words. Segmented Chinese is not so."""
    lines = words = unspaced_words = unspaced_length = 0
    for text in texts:
        lines += 1
        for word in text.split():
            if not word.isascii() and _UNSPACED_CHARACTER.search(word):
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
    own = _scripts(code)
    starts = (text[:500] for text in texts)  # enough to tell, and quick however long a text is
    lettered = [text for text in starts if any(map(str.isalpha, text))]
    if not own or not lettered:
        return None
    # Latin names in Chinese or Russian neither count against it nor make it English.
    native, foreign = regex.compile(f"[{own}]+"), regex.compile(rf"[^\P{{L}}\p{{Latin}}{own}][^\s{own}]*")

    def fits(text: str) -> bool:
        return length(" ".join(native.findall(text))) >= max(1, length(" ".join(foreign.findall(text))))

    return sum(map(fits, lettered)) / len(lettered)


@cache
def _scripts(code: str) -> str:
    """The scripts of a language, or the one that its code names ("zh-Latn"), for a character class."""
    if not is_language(code):
        return ""
    language = base_language(code)
    # Serbian, for one, has a locale in Cyrillic and another in Latin.
    locales = [name for name in localedata.locale_identifiers() if name.startswith(f"{language}_")]
    usual = [get_global("likely_subtags").get(language, ""), *locales]
    scripts = _script_subtags(code) or _script_subtags(*(n for n in usual if not n.startswith(_ROMANISED)))
    parts = {part for script in scripts for part in _SCRIPT_PARTS.get(script, (script,))}
    return "".join(map(_script_class, sorted(parts)))


def _script_subtags(*codes: str) -> set[str]:
    return {tag.title() for code in codes for tag in _subtags(code)[1:] if tag.title() in _ENGLISH.scripts}


def _script_class(script: str) -> str:
    try:
        return regex.compile(rf"\p{{Script={script}}}").pattern
    except regex.error:  # to Unicode, it is a style of another script, as Fraktur is
        return ""


def _subtags(code: str) -> list[str]:
    return re.split(r"[-_]|\s*\(", code)
