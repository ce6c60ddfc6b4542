"""What the user asked to read, and which names of columns, keys or files answer to it."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import Literal

from seq2lab.data.kinds import TRANSLATION, Task
from seq2lab.data.lines import MAX_LINE_CHARS, printable
from seq2lab.data.readers.names import BY_ROLE, fold, listing, may_be, rank, rank_as, rank_by_role, unnumbered
from seq2lab.errors import UserError

SOURCE, TARGET = SIDES = (0, 1)
SAMPLE = 1000  # rows looked at to decide how a file is laid out

Row = tuple[int, dict[str, object]]  # what every reader yields: a line's number, and its cells by name
Column = Sequence[str]  # its first cells
Picked = tuple[int, object, object]  # a line's number, and its source's and target's cells
Lists = Literal["join", "alternatives"]  # what a list in a target's cell means
Notes = dict[tuple[str, bool], list[str]]  # for each remark, and whether it warns, the names of its files

_MOST_CHOICES = 6


@dataclass(frozen=True)
class Request:
    """The settings that say what to take from a file."""

    languages: tuple[str, str]  # "" if unknown, which only sentences do not allow
    columns: Sequence[str | int] = ()  # a table's source and its targets, by name or by number from 1
    encoding: str | None = None  # None: what XML declares, and else UTF-8
    break_codes: bool = True  # whether a memory's code for a line break reads as a space
    autoencode: bool = False  # whether one column or file may serve as both sides
    task: Task = TRANSLATION
    tags_column: str | int | None = None
    lists: Lists | None = None  # None: as the table shows
    extra: tuple[str, str] | None = None  # a name in data.extras and its column, to read as both sides
    path: Path = Path()  # the file that is being read
    notes: Notes = field(default_factory=dict)  # shared by the requests for all of a corpus's files

    def __post_init__(self) -> None:
        if len(self.columns) == 1:
            raise UserError(f"Name two columns, the source first, as in {setting(2, 1)}.")
        if any((_number(column) or 0) < 0 for column in self.columns):
            raise UserError(f"Columns are counted from 1, as in {setting(1, 2)}.")

    @property
    def one_language(self) -> bool:
        return fold(self.languages[SOURCE]) == fold(self.languages[TARGET])

    @property
    def may_copy(self) -> bool:
        """Whether one column or file could be both sides."""
        return (self.one_language and self.task.translates) or self.autoencode

    @property
    def most_characters(self) -> int:
        """In a line or a cell."""
        return max(MAX_LINE_CHARS, self.task.max_source_chars)

    @property
    def endings(self) -> tuple[str, str]:
        """Of two aligned files, for messages."""
        by_language = self.task.translates or (all(self.languages) and not self.one_language)
        return self.languages if by_language else ("source", "target")

    def about(self, path: Path) -> "Request":
        return replace(self, path=path)

    def note(self, text: str, warn: bool = False) -> None:
        """Keep a remark on how this file is read, for `describe`."""
        if self.path.name not in (names := self.notes.setdefault((text, warn), [])):
            names.append(self.path.name)

    def describe(self) -> list[str]:
        return [
            printable(f"{'Warning: ' * warn}{listing(names, most=3)}: {text}")
            for (text, warn), names in self.notes.items()
        ]

    def number(self, side: int) -> int | None:
        """The position, from 0, of a column that the user gave by its number."""
        return _number(self.columns[side]) if self.columns else None

    def position(self, column: str | int, names: Sequence[str]) -> int | None:
        """Of a column that the user gave, by its name or its number."""
        found = replace(self, columns=[column, column])._find(names, SOURCE, ())
        if len(found) > 1:
            raise UserError(
                f"{self.path} has more than one match for {printable(str(column))}: "
                f"{listing([names[i] for i in found])}. Give the column's number, counted from 1."
            )
        return found[0] if found else None

    def numbered_targets(self, names: Sequence[str]) -> list[str]:
        """The target's columns, if there are several that differ by a number, as summary1 and summary2 do."""
        stems: dict[str, list[str]] = {}
        for name in () if self.columns else names:
            stems.setdefault(fold(unnumbered(name)), []).append(name)
        for stem in (list(stems)[i] for i in self._find(list(stems), TARGET, ())):
            if len(set(map(fold, stems[stem]))) > 1 and not self.matches(stem, SOURCE):
                return stems[stem]
        return []

    def matches(self, name: str, side: int) -> bool:
        return self.number(side) is None and self._rank(name, side) is not None

    def is_named(self, name: str, side: int) -> bool:
        """Whether a name is that side's language or the user's choice, and more than just its role."""
        return self.matches(name, side) and (self._rank(name, side) or 0) < BY_ROLE

    def is_usual(self, name: str) -> bool:
        """Whether tables of this task have such a column, as "lemma", or it is the one named for the tags."""
        if isinstance(self.tags_column, str) and not name.isdigit() and fold(name) == fold(self.tags_column):
            return True
        return any(rank_by_role(name, *usual) is not None for usual in enumerate(self.task.column_names))

    def find(self, names: Sequence[str], doubtful: Container[int] = ()) -> tuple[int | None, int | None]:
        """The positions of the source and the target among `names`; None for a side that is not there.

        Among names that fit equally well, the `doubtful` positions lose.
        """
        best = [self._find(names, side, doubtful) for side in SIDES]
        for side in SIDES:
            if len(best[side]) > 1:
                sources, targets = ([names[i] for i in each] for each in best)
                code = " Or give the language's full code." if self.task.translates else ""
                raise UserError(
                    f"{self.path} has more than one match for {(self.columns or self.endings)[side]}: "
                    f"{listing([names[i] for i in best[side]])}. "
                    f"{choose(product(sources, targets), names)}{code}"
                )
        source, target = (each[0] if each else None for each in best)
        if source == target and not self.columns and not self.one_language:
            # From zh-CN to zh-TW, one Chinese column is not both sides.
            exact = source is not None and fold(names[source]) == fold(self.languages[TARGET])
            return (None, target) if exact else (source, None)
        return source, target

    def allow_copying(self, both: str, others: Sequence[str], remedy: str) -> None:
        """One column or file is both sides only if each of the `others` is named as another language."""
        if rivals := [name for name in others if may_be(name, self.languages[SOURCE])]:
            raise UserError(
                f"{self.path}: {printable(both)} would be both the source and the target, though there is "
                f"also {listing(rivals)}. {remedy} For an autoencoder, set data.autoencode=true."
            )
        self.note(f"{both} is both the source and the target, as for an autoencoder")

    def missing(self, names: Sequence[str], choices: Iterable[Sequence[str]] = ()) -> UserError:
        """The error for a table whose column `names` do not answer to this request."""
        wanted = " and ".join(map(str, self.columns or self.endings))
        check = " Or check the languages." if self.task.translates else ""
        return UserError(
            f"{self.path} does not have both {wanted}; it has {listing(names) or 'no columns'}. "
            f"{choose(choices, names)}{check}"
        )

    def _find(self, names: Sequence[str], side: int, doubtful: Container[int]) -> list[int]:
        """The positions of the names that fit best."""
        if (number := self.number(side)) is not None:
            return [number] if number < len(names) else []
        ranks = (self._rank(name, side) for name in names)
        fits = {i: (found, i in doubtful) for i, found in enumerate(ranks) if found is not None}
        return [i for i in fits if fits[i] == min(fits.values())]

    def _rank(self, name: str, side: int) -> int | None:
        if self.columns:
            return rank_as(name, str(self.columns[side]))
        if not self.task.column_names:
            return rank(name, self.languages, side)
        by_language = rank(name, self.languages, side) if self.endings == self.languages else None
        return rank_by_role(name, side, self.task.column_names[side]) if by_language is None else by_language


def _number(column: str | int) -> int | None:
    return int(column) - 1 if re.fullmatch(r"-?[0-9]+", str(column).strip()) else None


def choose(choices: Iterable[Sequence[str]], names: Sequence[str]) -> str:
    """The setting for each choice of two `names`. One that a shell would break up is given by its number."""

    def typed(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z0-9_.-]+", name) else str(names.index(name) + 1)

    settings = [f"data.columns=[{typed(a)},{typed(b)}]" for a, b in islice(choices, _MOST_CHOICES) if a != b]
    return f"Choose the columns with {' or '.join(settings) or setting('SOURCE', 'TARGET')}."


def setting(source: str | int, target: str | int) -> str:
    """How to choose columns, for training and for `seq2lab corpus`."""
    return printable(f"data.columns=[{source},{target}] (--columns {source},{target})")
