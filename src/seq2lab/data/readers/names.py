"""What the name of a column, key or file says: a language, a side of the pair, or an id."""

import re
from collections.abc import Sequence

from seq2lab.data.languages import SOURCE_NAMES, TARGET_NAMES, base_language, is_language, name_in
from seq2lab.data.lines import clean, printable

_ROLES = ({*SOURCE_NAMES, "original"}, {*TARGET_NAMES, "translation", "translated"})
# Words that may stand beside a language in a column's name, as in "text_en" or "English sentence".
_FILLERS = {"text", "sentence", "sentences", "word", "words", "phrase", "phrases", "segment", "string"}
_LANGUAGE_WORDS = {"lang", "language", "locale"}
_HEADINGS = {
    *("id", "column", "col", "unnamed", "question", "answer", "front", "back", "prompt", "completion"),
    *("instruction", "query", "response", "reference", "hypothesis", "article", "summary"),
}.union(_FILLERS, _LANGUAGE_WORDS, *_ROLES)
_VARIETY = re.compile(r"[a-z]{2}|[a-z]{4}|\d{3}|simplified|traditional")  # a region or a script

BY_ROLE = 4  # the rank of "source" and "target", below every name of a language


def rank_as(name: str, wanted: str) -> int | None:
    """How well a name fits the wanted one, 0 being best. A nested name has dots, as in "translation.en"."""
    if fold(wanted) not in (fold(name), leaf(name)):
        return None
    return {f"translation.{fold(wanted)}": 0, fold(wanted): 1}.get(fold(name), 2)


def rank(name: str, languages: tuple[str, str], side: int) -> int | None:
    """How well a name fits a side: by its language's code, by another name of that language, or by role."""
    code = languages[side]
    if (exact := rank_as(name, code)) is not None:
        return exact
    words = _words(name if leaf(name) in _FILLERS else name.rpartition(".")[2])
    words = [word for word in words if word not in _FILLERS]
    if len(words) == 1 and words[0] in _ROLES[side]:
        return BY_ROLE
    # With one language on both sides, only the role tells "source_en" from "target_en".
    roles = _ROLES[side] if fold(languages[0]) == fold(languages[1]) else _ROLES[0] | _ROLES[1]
    words = [word for word in words if word not in roles]
    if not 1 <= len(words) <= 3:
        return None
    translated = " ".join(words) in {fold(name_in(code, other)) for other in languages}
    # Only a region or a script may follow the language. "English is easy" is not a column's name.
    language = words[0] if all(map(_VARIETY.fullmatch, words[1:])) else ""
    return 3 if translated or base_language(code) in map(base_language, (" ".join(words), language)) else None


def rank_by_role(name: str, side: int, usual: Sequence[str]) -> int | None:
    """How well a name such as "src", "summaries" or "article_text" fits a side with these `usual` names."""
    words = [word for word in _words(name.rpartition(".")[2]) if len(word) != 2 or not is_language(word)]
    words = [word for word in words if word not in _FILLERS] or words
    if len(words) != 1:
        return None
    for word in (words[0], words[0].removesuffix("s"), re.sub("ies$", "y", words[0])):
        if word in usual:
            return BY_ROLE + usual.index(word)
    # Beside "article", a column "source" more likely says where that is from.
    return BY_ROLE + len(usual) if words[0] in _ROLES[side] else None


def may_be(name: str, code: str) -> bool:
    """Whether a column may be in the language `code`, as its name is not another's, like "text_fr"."""
    words = " ".join(word for word in _words(name.rpartition(".")[2]) if word not in _FILLERS)
    language = next(filter(is_language, (words, words.replace(" ", "-"))), code)
    return base_language(language) == base_language(code)


def other_varieties(names: Sequence[str], languages: Sequence[str]) -> set[str]:
    """Where zh-CN is asked for and the file has it, zh-TW must not stand in for it in any row."""
    asked = set(map(fold, languages))
    regional = tuple(code.partition("-")[0] + "-" for code in asked & set(map(leaf, names)) if "-" in code)
    return {name for name in names if leaf(name).startswith(regional) and leaf(name) not in asked}


def is_heading(cell: str) -> bool:
    """Whether a cell is made only of words that people name columns with."""
    return set() < set(_words(re.sub(r"\d+$", "", cell.strip()))) <= _HEADINGS


def unnumbered(name: str) -> str:
    """The name "summary" for "summary2" and "summary_2". The 419 of es-419 is a region."""
    return re.sub(r"(?<=[^\W\d_])[\s_.#(-]*\d\d?\)?\s*$", "", name)


def is_title(name: str) -> bool:
    return bool(re.search("title|headline", leaf(name)))


def is_id(name: str) -> bool:
    return bool({"id", "no"}.intersection(_words(name)))


def is_plain_text(name: str) -> bool:
    """Whether a name is "text", "sentence" or the like, which says neither language nor side."""
    return set() < set(_words(name)) <= _FILLERS


def gives_language_of(name: str, side: int) -> bool:
    """Whether a name is like "source_lang" or "targetLanguage"."""
    words = set(_words(name))
    return bool(words & _LANGUAGE_WORDS and words & _ROLES[side])


def fold(name: str) -> str:
    """A name with the differences that mean nothing taken out: case, padding, and _ against -."""
    return clean(name).casefold().replace("_", "-")


def leaf(name: str) -> str:
    return fold(name).rpartition(".")[2]


def distinct(names: Sequence[str]) -> list[str]:
    """Padding means nothing in a name, so it can keep equal names apart."""
    return [name + " " * names[:i].count(name) for i, name in enumerate(names)]


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = [printable(name.strip()[:30]) for name in names if name.strip()]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def _words(name: str) -> list[str]:
    """The words of "source_text", "sourceText" or "Source (text)"."""
    return re.findall(r"[^\s./()\[\]:#-]+", fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{3})", " ", name)))
