"""What the user asked to read, and which names of columns, keys or files answer to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seq2lab.errors import UserError
from seq2lab.text.languages import SOURCE_NAMES, TARGET_NAMES, base_language, name_in
from seq2lab.text.lines import clean, printable

SOURCE, TARGET = SIDES = (0, 1)
SAMPLE = 1000  # rows looked at to decide how a file is laid out

_ROLES = ({*SOURCE_NAMES, "original"}, {*TARGET_NAMES, "translation", "translated"})
# Words that may stand beside a language in a column's name, as in "text_en" or "English sentence".
_FILLERS = {"text", "sentence", "sentences", "word", "words", "phrase", "phrases", "segment"}


@dataclass(frozen=True)
class Request:
    path: Path
    source_lang: str
    target_lang: str
    columns: tuple[str | int, ...] = ()
    encoding: str = "utf-8"
    by_name: bool = False  # `columns` are names even if they look like numbers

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
        if self.columns and not self.by_name and re.fullmatch(r"-?[0-9]+", str(self.columns[side]).strip()):
            return int(self.columns[side]) - 1
        return None

    def find(self, names: Sequence[str]) -> tuple[int | None, int | None]:
        """The positions of the source and the target among `names`; None for a side that is not there."""
        source, target = (self._find(names, side) for side in SIDES)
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

    def _find(self, names: Sequence[str], side: int) -> int | None:
        if (number := self.number(side)) is not None:
            return number if number < len(names) else None
        ranks = {i: rank for i, name in enumerate(names) if (rank := self._rank(name, side)) is not None}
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
        name = fold(name)
        leaf = name.rpartition(".")[2]
        wanted = fold(str((self.columns or self.languages)[side]))
        if wanted in (name, leaf):
            return 0 if wanted == name else 1
        if self.columns or not leaf:
            return None
        words = _without(re.findall(r"[^\s./()\[\]:-]+", name if leaf in _FILLERS else leaf), _FILLERS)
        if self._is_language(_without(words, _ROLES[SOURCE] | _ROLES[TARGET]), wanted):
            return 2
        return 3 if len(words) == 1 and words[0] in _ROLES[side] else None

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


def is_heading(cell: str) -> bool:
    """Whether a cell is made only of words that people name columns with."""
    words = re.split(r"[ .-]", re.sub(r"\d+$", "", fold(cell)))
    usual = {"id", "question", "answer", "front", "back", "column", "col", ""}
    return any(words) and not _without(words, _FILLERS | _ROLES[SOURCE] | _ROLES[TARGET] | usual)


def fold(name: str) -> str:
    """A name with the differences that mean nothing taken out: case, padding, and _ against -."""
    return clean(name).casefold().replace("_", "-")


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def setting(source: str | int, target: str | int) -> str:
    """How to choose columns, for training and for `seq2lab corpus`."""
    return printable(f"data.columns=[{source},{target}] (--columns {source},{target})")


def listing(names: Sequence[str]) -> str:
    shown = [printable(name.strip()[:30]) for name in names if name.strip()]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")
