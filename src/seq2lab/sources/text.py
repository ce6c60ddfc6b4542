"""Text as a source."""

import logging
import math
import sys
from collections.abc import Iterable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from seq2lab.data.batching import pad
from seq2lab.data.lines import clean, printable
from seq2lab.data.notices import NEW_LETTER, NEW_TAG, Notices
from seq2lab.data.symbols import TAG, tagged, with_tags
from seq2lab.data.tokenizer import EOS, UNK, SourceEncoding, Tokenizer
from seq2lab.errors import UserError, suggest
from seq2lab.sources import Source, SourceSpec, check_items

log = logging.getLogger(__name__)


class TextSource(Source):
    """The `Source` whose items are sentences, documents or strings of symbols. Its rows are token ids."""

    def __init__(self, tokenizer: Tokenizer, length_factor: float, spec: SourceSpec | None = None) -> None:
        self.tokenizer, self.spec = tokenizer, spec or SourceSpec()
        self.length_factor = length_factor  # target tokens allowed for each source token
        self.reader, self.fingerprint = tokenizer, tokenizer.model
        self._encoding = SourceEncoding(self.spec.max_tokens, self.spec.tags).suited_to(tokenizer)
        # Of a line that has none of its own. A model that knows several sets of tags must be told.
        sets = {key: tuple(filter(None, key.split(","))) for key in self.spec.tag_sets or [""]}
        self._sets = {frozenset(tags): tags for tags in sets.values()}
        self.tags = () if "" in sets else None if len(sets) > 1 else next(iter(sets.values()))

    def normalise(self, items: Iterable[str]) -> list[str]:
        checked = check_items(items, "Text", self.spec.task.max_source_chars)
        return self.with_tags(
            map(self._with_features if self.spec.tags else self.tokenizer.normalise, checked)
        )

    def with_tags(self, items: Iterable[str], tags: str | Sequence[str] | None = None) -> list[str]:
        """A line may begin with tags of its own, as in ⟨fr⟩Hello."""
        if not self.spec.tag_sets:
            return super().with_tags(items, tags)
        asked, found = None if tags is None else self.known_tags(tags), []
        for item in check_items(items, "Text", sys.maxsize):
            own, text = self.tokenizer.untag(item.lstrip(" "))
            if own and asked is not None and {*own} != {*asked}:
                raise UserError(f"A line has the tags {','.join(own)}, and others are given. Give only one.")
            chosen = self._sets.get(frozenset(own), own) if own else self.tags if asked is None else asked
            if chosen is None and clean(text):
                raise UserError(self._needs_tags())
            found.append(tagged(text, chosen or ()) if clean(text) else text)
        return found

    def known_tags(self, tags: str | Sequence[str]) -> tuple[str, ...]:
        """The `tags` that a user gives, as a list or with commas, in the order that training saw."""
        given = tuple(
            filter(None, (tag.strip() for tag in (tags.split(",") if isinstance(tags, str) else tags)))
        )
        known = set().union(*self._sets)
        for tag in {*given} - known:
            raise UserError(f"This model has no tag {printable(tag)!r}. {suggest(tag, sorted(known))}")
        if not given and frozenset() not in self._sets:
            raise UserError(self._needs_tags())
        if frozenset(given) not in self._sets:
            log.warning(
                "Warning: No corpus had just the tags %s, so the model may misread them.", ",".join(given)
            )
        return self._sets.get(frozenset(given), given)

    def languages(self, tags: Sequence[str]) -> tuple[str, str]:
        """The source's and the target's, of the corpus that has these tags; "" if unknown."""
        return self.spec.tag_sets.get(",".join(tags), ("", ""))

    def _needs_tags(self) -> str:
        choices = "; ".join(map(printable, self.spec.tag_sets))
        return f"This model needs tags. Give --tags, or tags= in Python or a request, one of: {choices}"

    def read(self, items: Sequence[str]) -> list[list[int]]:
        return self._encoding.rows(self.tokenizer, items)

    def note_unknown(self, items: Sequence[str], notices: Notices) -> None:
        for index, item in enumerate(items):
            if notice := self._unknown(self._encoding.text(self.tokenizer.untag(item)[1])):
                notices.add(notice, index)

    def collate(self, rows: Sequence[Sequence[int]]) -> Tensor:
        return torch.from_numpy(pad(rows))

    def cost(self, row: Sequence[int]) -> int:
        return len(row)

    def output_limit(self, row: Sequence[int]) -> int:
        by_source = 0 if self.spec.task.has_long_sources else math.ceil(self.length_factor * len(row))
        return max(by_source, self.spec.output_length or 0)

    def view(self, item: str) -> list[str]:
        return self.tokenizer.labels([*self.read([item])[0], EOS])

    def spell(self, item: str, row: Sequence[int]) -> list[str]:
        return self._encoding.spell(self.tokenizer, item, row)

    def _unknown(self, text: str) -> str | None:
        if self.spec.tag_sets and not self.spec.tags and TAG.match(text):
            return NEW_TAG
        if self.tokenizer.kind == "pretrained":
            return NEW_LETTER if UNK in self.tokenizer.encode([text])[0] else None
        pieces, characters = self._known
        if self.spec.tags and not pieces.issuperset(TAG.findall(text)):
            return NEW_TAG
        string = self.tokenizer.in_form(TAG.sub("", text))
        if self.spec.task.has_symbols:
            is_new = not characters.issuperset(string) or UNK in self.tokenizer.encode([text])[0]
        elif characters.issuperset(string):  # most lines need no closer look
            return None
        else:  # a foreign name or a rare character is no cause for doubt
            letters = [character in characters for character in string if character.isalpha()]
            is_new = 2 * sum(letters) < len(letters)
        return NEW_LETTER if is_new else None

    @cached_property
    def _known(self) -> tuple[set[str], set[str]]:
        """The vocabulary's pieces, and the characters of those that are no tags."""
        pieces = {label.strip(" ") for label in self.tokenizer.labels(list(self.tokenizer.pieces()))}
        return pieces, {" ", *TAG.sub("", "".join(pieces))}

    def _with_features(self, item: str) -> str:
        string, tab, tags = item.partition("\t")
        if clean(item) and (not tab or "\t" in tags.strip()):
            raise UserError(
                f"This model reads a string, one tab and its tags, as in Haus<TAB>N;DAT;PL, but was given "
                f"'{printable(item[:60])}'."
            )
        string = self.tokenizer.normalise(string)
        return string and with_tags(string, tags)


def normalise_texts(tokenizer: Tokenizer, texts: Iterable[str], name: str) -> list[str]:
    """`name` is for messages, as in "Prefix 3"."""
    return [tokenizer.normalise(text) for text in check_items(texts, name)]
