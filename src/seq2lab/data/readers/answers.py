"""Makes pairs of a row's chosen cells. A target's list is the parts of one text, or several right answers."""

import re
from collections.abc import Sequence

from seq2lab.data.languages import length
from seq2lab.data.lines import BOM, printable, too_long
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.cells import is_written_list, shown, texts
from seq2lab.data.readers.lexicon import Entries
from seq2lab.data.readers.names import leaf
from seq2lab.data.readers.request import SOURCE, TARGET, Lists, Request
from seq2lab.errors import UserError

# What the name of a target's column says of its lists.
_PARTS = re.compile(r"highlight|bullet|token|abstract(?!s)|-sent")
_ALTERNATIVES = re.compile(
    r"summaries|(abstract|headline|title|tldr|target|output|answer|ref|reference|translation|pronunciation"
    r"|transcription|transliteration)s\b"
)
_MARKS = re.compile(r"[\[(#,;|/~，、\n]")  # of lists, and of a lexicon's variants, comments and answers
_CHOOSE = "If these are several right answers, set data.lists=alternatives. If they are one, data.lists=join."

Picked = tuple[
    int, object, object
]  # a row's line, and its source's and target's cells as its reader gave them


class Several(list[object]):
    """The contents of several columns, such as summary1 and summary2, as one cell."""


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
