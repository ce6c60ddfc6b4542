"""How a table's rows become pairs: its two sides, further references, tags and splits.

A list in a target's cell is the parts of one text, or several right answers.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from seq2lab.data.languages import length
from seq2lab.data.lines import BOM, clean, printable, too_long
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.cells import are_tags, columns_of, is_written_list, items, kinds_of, shown, texts
from seq2lab.data.readers.columns import Table
from seq2lab.data.readers.direction import check_scripts
from seq2lab.data.readers.lexicon import Entries
from seq2lab.data.readers.names import leaf, listing, unnumbered
from seq2lab.data.readers.request import SOURCE, TARGET, Column, Lists, Picked, Request, Row, setting
from seq2lab.data.readers.split_column import find_split_column
from seq2lab.data.symbols import with_tags
from seq2lab.errors import UserError

# What the name of a target's column says of its lists.
_PARTS = re.compile(r"highlight|bullet|token|abstract(?!s)|-sent")
_ALTERNATIVES = re.compile(
    r"summaries|(abstract|headline|title|tldr|target|output|answer|ref|reference|translation|pronunciation"
    r"|transcription|transliteration)s\b"
)
_MARKS = re.compile(r"[\[(#,;|/~，、\n]")  # of lists, and of a lexicon's variants, comments and answers
_CHOOSE = "If these are several right answers, set data.lists=alternatives. If they are one, data.lists=join."


class Several(list[object]):
    """The contents of several columns, such as summary1 and summary2, as one cell."""


class Layout:
    """The first rows decide which columns are read. A row that lacks one is blank on that side."""

    def __init__(self, request: Request, sample: Sequence[Row]) -> None:
        self.request = request
        self.names = names = list(columns := columns_of(sample))
        chosen = [request.position(each, names) for each in request.columns]
        others = {name: columns[name] for i, name in enumerate(names) if i not in chosen}
        self.tags = None if request.tags_column is None else _tags_column(request, columns, others)
        others.pop(self.tags or "", None)
        self.split = find_split_column(request, others) if len(names) > 2 else None
        self.references, self.numbered = _references(request, columns, chosen), not request.columns
        self.numbers = set(names).difference(self.references)
        first = next(iter(self.references), None)
        self._merged_name = unnumbered(first) if first and self.numbered else first

        # The sides are chosen as if the tags and the splits were blank.
        blank = {name: "" for name in (self.tags, self.split) if name is not None}
        self.table = Table(request, [(line, self._merged(cells) | blank) for line, cells in sample])
        self.direction = None if self.tags else self.table.direction
        sides = self.table.sides
        picked = [self.table.pick(line, self._merged(cells)) for line, cells in sample]
        self.maker = PairMaker(request, picked, sides or request.endings)
        if sides:
            read = list(islice(self.pairs(sample, tagged=False), len(sample)))
            labels = sides if request.number(SOURCE) is None else list(map(str, request.columns))
            check_scripts(request, list(zip(*read, strict=True))[:2], labels, self.table.columns.values())

    def pairs(self, rows: Iterable[Row], tagged: bool = True) -> Iterator[Pair]:
        pick, make_pairs = self.table.pick, self.maker.pairs
        extra = _extra_column(self.request, self.names) if tagged else None
        for line, cells in rows:
            pairs = make_pairs(pick(line, self._merged(cells) if self.references else cells))
            if self.tags and tagged and clean(pairs[0].source):
                source = with_tags(pairs[0].source, shown(cells.get(self.tags)))
                pairs = [Pair(source, pair.target, line) for pair in pairs]
            if extra is not None:
                text = cell if isinstance(cell := cells.get(extra), str) else shown(cell)
                if isinstance(cell, list) and cell and not text:  # a list of objects
                    text = json.dumps(cell, default=str)
                pairs = [Pair(text, text, line)] * len(pairs)
            yield from pairs
        if not self.table.has_both_sides:  # only now, as a memory may have these two languages near its end
            raise self.table.missing()

    def note_columns(self, turned: bool) -> None:
        source, target = (self.table.sides or self.request.endings)[:: -1 if turned else 1][:2]
        if self.table.labels:
            note = f"columns {listing(self.table.labels)} give the languages of {source} and {target}"
        else:
            targets = self.references if target == self._merged_name else [target]
            tags = f"; tags: column {self.tags.strip()}" if self.tags else ""
            note = f"source: column {source.strip()}; target: column {listing(targets)}{tags}"
        self.request.note(note)

    def _merged(self, cells: dict[str, object]) -> dict[str, object]:
        """The columns of references as one. In JSON, a late record may have a summary4 that no other had."""
        if (name := self._merged_name) is None:
            return cells
        if not self.numbered:
            return cells | {name: Several(items(cells.get(key)) for key in self.references)}
        own = [k for k in cells if k not in self.numbers and unnumbered(k).casefold() == name.casefold()]
        rest = {key: cell for key, cell in cells.items() if key not in own}
        return rest | {name: Several(items(cells[key]) for key in own)}


class PairMaker:
    """The first rows decide what a list means, unless data.lists says. `names` are the two columns'."""

    def __init__(self, request: Request, sample: Sequence[Picked], names: Sequence[str]) -> None:
        self.request, self.limit = request, request.most_characters
        self.names = [name.strip() for name in names]
        # Among sentences, an odd ["like this"] is one of them.
        listed = sum(is_written_list(source) or is_written_list(target) for _, source, target in sample)
        self.is_literal = request.task.translates and listed * 2 <= len(sample)
        self.lists = request.lists or self._meaning(sample)
        self.entries = None
        if request.task.has_symbols:
            plain = [(shown(row[1]), text) for row in sample for text in self._texts(row, TARGET)]
            self.entries = Entries(request, plain)
            if not request.lists and (cell := printable(self.entries.doubtful(plain)[:60])):
                raise UserError(f"{request.path} has several texts in a cell: {cell}. {_CHOOSE}")
        if any(len(self.pairs(row)) > 1 for row in sample):
            request.note("where a row has several targets, each is a right answer")

    def pairs(self, row: Picked) -> list[Pair]:
        """At least one pair, whose target may be blank."""
        line, source, target = row
        if isinstance(source, str) and isinstance(target, str):  # most rows need no closer look
            both = source + target
            if len(both) <= self.limit and (self.is_literal or not _MARKS.search(both)):
                return [Pair(source.lstrip(BOM), target.lstrip(BOM), line)]
        sources, targets = self._texts(row, SOURCE), self._texts(row, TARGET)
        where = f"{self.request.path}, line {line}"
        if len(sources) > 1 and self.request.task.translates and self.request.lists != "join":
            raise UserError(
                f"{where}: {printable(self.names[SOURCE])} is not text, but a list. If its items are the "
                "words of one sentence, set data.lists=join."
            )
        if len(targets) > 1 and not self.lists:
            raise UserError(f"{where}: {printable(self.names[TARGET])} has a list of texts. {_CHOOSE}")
        text, answers = " ".join(sources), [" ".join(targets)] if self.lists == "join" else targets or [""]
        if self.entries:
            text = self.entries.word(text, answers[0])
            answers = [each for answer in answers for each in self.entries.answers(text, answer)]
        if max(len(text), *map(len, answers)) > self.limit:
            raise too_long(where, self.limit)
        return [Pair(text, answer, line) for answer in answers]

    def _texts(self, row: Picked, side: int) -> list[str]:
        cell = row[1 + side]
        try:
            found = [cell] if self.is_literal and isinstance(cell, str) else texts(cell)
        except TypeError:
            raise UserError(
                f"{self.request.path}, line {row[0]}: {printable(self.names[side])} is not text. Give it a "
                "text, or a list of texts."
            ) from None
        return found if len(found) == 1 else [text for text in found if text.strip()]

    def _meaning(self, sample: Sequence[Picked]) -> Lists | None:
        """None where a list could be either."""
        task, name = self.request.task, leaf(self.names[TARGET])
        lists = [self._texts(row, TARGET) for row in sample]
        parts = [text.strip() for each in lists if len(each) > 1 for text in each]
        unspaced = bool(parts) and not any(" " in part for part in parts)
        is_plural = bool(_ALTERNATIVES.search(name))
        if task.has_symbols and unspaced and len(parts) > 2 * len(lists):  # symbols are few, or short
            are_short = sum(map(len, parts)) <= 2 * len(parts) and not is_plural
            if are_short or len(set(parts)) * 2 <= len(parts):
                return "join"
        if any(isinstance(target, Several) for _, _, target in sample):
            return "join" if re.search("highlight|bullet", name) else "alternatives"
        if task.has_symbols:
            return "alternatives" if is_plural or (parts and not unspaced) else None
        if unspaced and sum(map(length, parts)) <= 2 * len(parts):  # a text's words, or a word's translations
            return "join" if task.has_long_sources and not is_plural else None
        if is_plural or not task.reads_text:
            return "alternatives"
        if not task.has_long_sources or not (_PARTS.search(name) or "summary" in name):
            return None
        if parts and not _PARTS.search(name):
            self.request.note(
                f"a list in {self.names[TARGET]} is read as the sentences of one summary. If it holds "
                "several summaries, set data.lists=alternatives, and otherwise data.lists=join.",
                warn=True,
            )
        return "join"


def _references(request: Request, columns: dict[str, Column], chosen: Sequence[int | None]) -> list[str]:
    """The target's columns, if it has several: those that the user names, or summary1, summary2 and so on."""
    names = list(columns)
    if len(chosen) > 2:
        if None in chosen:
            raise request.missing(names)
        return [names[i] for i in chosen[TARGET:] if i is not None]
    found = request.numbered_targets(names)
    worded = [name for name in found if kinds_of([columns[name]]) != ["numbers"]]  # and no scores
    return worded or found


def _extra_column(request: Request, names: list[str]) -> str | None:
    if not request.extra:
        return None
    name, wanted = request.extra
    if (found := request.position(wanted, names)) is None:
        raise UserError(
            f"There is no file {printable(wanted)}, and {request.path} has no such column; it has "
            f"{listing(names)}. Check data.extras.{name}."
        )
    return names[found]


def _tags_column(request: Request, columns: dict[str, Column], free: dict[str, Column]) -> str:
    names, wanted = list(columns), str(request.tags_column)
    found = request.position(wanted, names)
    if found is None or names[found] not in free:
        raise UserError(
            f"{request.path} has no column {printable(wanted)} beside the source and the target; it has "
            f"{listing(names)}. Give data.features_column the name of the tags' column, or its number from 1."
        )
    likely = [name for name in names if are_tags(columns[name])]
    if names == ["1", "2", "3"] and likely and names[found] not in likely and not request.columns:
        raise UserError(
            f"{request.path}: the tags seem to be in column {likely[0]}, not {wanted}. Columns are counted "
            f"from 1. If {wanted} is right, name the other two with {setting('SOURCE', 'TARGET')}."
        )
    return names[found]
