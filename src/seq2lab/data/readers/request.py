"""What the user asked to read, and which names of columns, keys or files answer to it."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from seq2lab.data.compression import plain_name
from seq2lab.data.languages import SOURCE_NAMES, TARGET_NAMES, base_language, name_in
from seq2lab.data.lines import clean, printable
from seq2lab.errors import UserError

SOURCE, TARGET = SIDES = (0, 1)
SAMPLE = 1000  # rows looked at to decide how a file is laid out

_ROLES = ({*SOURCE_NAMES, "original"}, {*TARGET_NAMES, "translation", "translated"})
# Words that may stand beside a language in a column's name, as in "text_en" or "English sentence".
_FILLERS = {"text", "sentence", "sentences", "word", "words", "phrase", "phrases", "segment", "string"}
_LANGUAGE_WORDS = {"lang", "language", "locale"}
# Other words that people name columns with.
_HEADINGS = {
    *("id", "column", "col", "unnamed", "question", "answer", "front", "back", "prompt", "completion"),
    *("instruction", "query", "response", "reference", "hypothesis", "article", "summary"),
}
_BY_ROLE = 4  # the rank of "source" and "target", below every name of a language


class Direction(NamedTuple):
    """Which way round a table was read, and on what evidence."""

    path: Path
    backward: bool  # the target's column comes first
    evidence: Literal["header", "scripts", "words", "name", "position"]
    lean: bool | None = None  # `backward` by a few English words, too few to go by alone


@dataclass(frozen=True)
class Request:
    path: Path
    source_lang: str
    target_lang: str
    columns: tuple[str | int, ...] = ()
    encoding: str = "utf-8"
    autoencode: bool = False  # whether one column or file may serve as both sides
    # A table notes its direction here, so that those of one corpus can be compared.
    directions: list[Direction] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        if self.columns and len(self.columns) != 2:
            raise UserError(f"Name two columns, the source first, as in {setting(2, 1)}.")
        if any(self.number(side) is not None and int(self.columns[side]) < 1 for side in SIDES):
            raise UserError(f"Columns are counted from 1, as in {setting(1, 2)}.")

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    def number(self, side: int) -> int | None:
        """The position, from 0, of a column that the user gave by its number."""
        if self.columns and re.fullmatch(r"-?[0-9]+", str(self.columns[side]).strip()):
            return int(self.columns[side]) - 1
        return None

    def matches(self, name: str, side: int) -> bool:
        return self.number(side) is None and self._rank(name, side) is not None

    def is_named(self, name: str, side: int) -> bool:
        """Whether a name is that side's language or the user's choice, and more than just its role."""
        return self.matches(name, side) and self._rank(name, side) != _BY_ROLE

    def find(self, names: Sequence[str], doubtful: Container[int] = ()) -> tuple[int | None, int | None]:
        """The positions of the source and the target among `names`; None for a side that is not there.

        Among names that fit equally well, the `doubtful` positions lose.
        """
        source, target = (self._find(names, side, doubtful) for side in SIDES)
        if source == target and not self.columns and fold(self.source_lang) != fold(self.target_lang):
            # From zh-CN to zh-TW, one Chinese column is not both sides.
            exact = source is not None and fold(names[source]) == fold(self.target_lang)
            return (None, target) if exact else (source, None)
        return source, target

    def missing(self, names: Sequence[str]) -> UserError:
        """The error for a table whose column `names` do not answer to this request."""
        wanted = " and ".join(map(str, self.columns or self.languages))
        return UserError(
            f"{self.path} does not have both {wanted}; it has {listing(names) or 'no columns'}. Check the "
            f"languages, or name the columns with {setting('SOURCE', 'TARGET')}."
        )

    def _find(self, names: Sequence[str], side: int, doubtful: Container[int]) -> int | None:
        if (number := self.number(side)) is not None:
            return number if number < len(names) else None
        ranks = {
            i: (rank, i in doubtful)
            for i, name in enumerate(names)
            if (rank := self._rank(name, side)) is not None
        }
        best = [i for i, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1:
            raise UserError(
                f"{self.path} has more than one match for {(self.columns or self.languages)[side]}: "
                f"{listing([names[i] for i in best])}. Give the language's full code, or choose with "
                f"{setting('SOURCE', 'TARGET')}."
            )
        return best[0] if best else None

    def _rank(self, name: str, side: int) -> int | None:
        """How well a name fits a side, 0 being best. A nested name has dots, as in "translation.en"."""
        whole = fold(name)
        leaf = whole.rpartition(".")[2]
        wanted = fold(str((self.columns or self.languages)[side]))
        if wanted in (whole, leaf):
            return {f"translation.{wanted}": 0, wanted: 1}.get(whole, 2)
        if self.columns or not leaf:
            return None
        words = _without(_words(name if leaf in _FILLERS else name.rpartition(".")[2]), _FILLERS)
        if self._is_language(_without(words, _ROLES[SOURCE] | _ROLES[TARGET]), wanted):
            return 3
        return _BY_ROLE if len(words) == 1 and words[0] in _ROLES[side] else None

    def _is_language(self, words: list[str], code: str) -> bool:
        if not words or len(words) > 3:
            return False
        own_names = {fold(name_in(code, other)) for other in self.languages}
        if " ".join(words) in own_names or base_language(" ".join(words)) == base_language(code):
            return True
        # What follows the language must be a region or a script. "English is easy" is not a column's name.
        tags = all(
            re.fullmatch(r"[a-z]{2}|[a-z]{4}|\d{3}|simplified|traditional", word) for word in words[1:]
        )
        return tags and base_language(words[0]) == base_language(code)


def _without(words: list[str], unwanted: set[str]) -> list[str]:
    return [word for word in words if word not in unwanted]


def _words(name: str) -> list[str]:
    """The words of "source_text", "sourceText" or "Source (text)"."""
    return re.findall(r"[^\s./()\[\]:-]+", fold(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]{3})", " ", name)))


def is_heading(cell: str) -> bool:
    """Whether a cell is made only of words that people name columns with."""
    words = _words(re.sub(r"\d+$", "", cell.strip()))
    usual = _FILLERS | _ROLES[SOURCE] | _ROLES[TARGET] | _LANGUAGE_WORDS | _HEADINGS
    return bool(words) and not _without(words, usual)


def names_an_id(name: str) -> bool:
    return bool({"id", "no"}.intersection(_words(name)))


def names_plain_text(name: str) -> bool:
    """Whether a name is "text", "sentence" or the like, which says neither language nor side."""
    words = _words(name)
    return bool(words) and not _without(words, _FILLERS)


def names_language_of(name: str, side: int) -> bool:
    """Whether a name is like "source_lang" or "targetLanguage"."""
    words = set(_words(name))
    return bool(words & _LANGUAGE_WORDS and words & _ROLES[side])


def fold(name: str) -> str:
    """A name with the differences that mean nothing taken out: case, padding, and _ against -."""
    return clean(name).casefold().replace("_", "-")


def extension(path: Path) -> str:
    return Path(plain_name(path)).suffix.lower()


def setting(source: str | int, target: str | int) -> str:
    """How to choose columns, for training and for `seq2lab corpus`."""
    return printable(f"data.columns=[{source},{target}] (--columns {source},{target})")


def listing(names: Sequence[str]) -> str:
    shown = [printable(name.strip()[:30]) for name in names if name.strip()]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")
