"""From what a user requires and bans to the phrases that each sentence is searched with."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from seq2lab.data.tokenizer import UNK
from seq2lab.errors import UserError
from seq2lab.inference.glossary import GivenGlossary, Glossary
from seq2lab.inference.loaded import LoadedModel
from seq2lab.search.phrases import Phrases, Speller, holds
from seq2lab.search.scoring import Hypothesis
from seq2lab.settings import check

MOST_REQUIRED, MOST_CHARACTERS = 50, 2000  # for a line

ByText = Sequence[str | Sequence[str]]  # for each text its phrases, in a list or separated by tabs


class Sentence(NamedTuple):
    """What is searched as one: a row of the source, and what its output must begin with and hold."""

    row: Any
    prefix: str
    phrases: Phrases


class Phraser(LoadedModel):
    """The part of a searcher that knows phrases."""

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.model.target_tokenizer.spellings(), self.model.target_tokenizer.encode)

    def glossary(self, given: GivenGlossary | None, encoding: str | None = None) -> Glossary:
        """From a dict or a table's path. Pass the result as `glossary` to read a large table only once."""
        if isinstance(given, Glossary):
            return given
        if given is not None and not self.task.reads_text:
            raise UserError("This model reads pictures, so no term is in its source. Require the phrases.")
        if given is None or isinstance(given, Mapping):
            return Glossary(check(given or {}, dict[str, str], "The glossary").items())
        spec = self.model.spec
        read = cache(partial(Glossary.read, Path(given).expanduser(), encoding=encoding))
        glossary = Glossary(()) if spec.source.tag_sets else read((spec.source_lang, spec.target_lang))
        glossary.of_languages = read
        return glossary

    def phrases(self, count: int, require: ByText | None = None, ban: ByText | None = None) -> list[Phrases]:
        """What is asked of each of `count` lines, checked."""
        lines = [*map(Phrases, self._by_line(count, require, "require"), self._by_line(count, ban, "ban"))]
        for number, (required, banned) in enumerate(lines, 1):
            if len(required) > MOST_REQUIRED or sum(map(len, required + banned)) > MOST_CHARACTERS:
                raise UserError(
                    f"Line {number} is past the limit of {MOST_REQUIRED} required phrases, or of "
                    f"{MOST_CHARACTERS:,} characters in all its phrases. Use fewer."
                )
        return lines

    def searchable(self, phrases: Phrases, prefix: str = "") -> Phrases:
        """Without those that cannot be met. A prefix outranks a ban, and a ban a required phrase.

        A banned phrase is also banned with a capital, which would be the model's next choice.
        """
        unwritable = {UNK, *self.model.target_tokenizer.never_written}
        required = [
            phrase
            for phrase in phrases.required[:MOST_REQUIRED]
            if (tokens := self.speller.usual(phrase))
            and unwritable.isdisjoint(tokens)
            and not any(holds(phrase, each) for each in phrases.banned)
        ]
        forms = dict.fromkeys(form for each in phrases.banned for form in (each, each[0].upper() + each[1:]))
        banned = (form for form in forms if not any(holds(text, form) for text in (prefix, *required)))
        return Phrases(tuple(required), tuple(banned))

    def plan(
        self,
        texts: Sequence[str],
        rows: Sequence[Any],
        prefix: str,
        asked: Phrases,
        glossary: Glossary,
        search: Callable[[list[Sentence]], list[list[Hypothesis]]] | None = None,
    ) -> list[Sentence]:
        """A line's sentences, from their `texts` and the source's `rows`.

        The first gets the prefix, each gets its own terms, and a required phrase goes to the one whose
        `search` loses least by it.
        """
        blank = (
            Sentence(row, "" if n else prefix, Phrases(banned=asked.banned)) for n, row in enumerate(rows)
        )
        terms = glossary.of_languages(self.languages_of(texts[0])) if any(texts) else glossary
        plan = [
            self._with(each, *terms.translations(self.untagged(text)))
            for each, text in zip(blank, texts, strict=True)
        ]
        if len(plan) == 1 or not (asked.required and search):
            return [self._with(each, *asked.required) for each in plan]
        trials = list(product(range(len(plan)), ("", *asked.required)))
        found = dict(zip(trials, search([self._with(plan[n], phrase) for n, phrase in trials]), strict=True))

        def loss(n: int, phrase: str) -> tuple[bool, float]:
            free, bound = found[n, ""][0], found[n, phrase][0]
            [text] = self.model.target_tokenizer.decode([bound.tokens])
            return bool(Phrases((phrase,)).unmet(text)), (free.score - bound.score) * (len(free.tokens) + 1)

        for phrase in asked.required:
            _, best = min((loss(n, phrase), n) for n in range(len(plan)))
            plan[best] = self._with(plan[best], phrase)
        return plan

    def _with(self, sentence: Sentence, *more: str) -> Sentence:
        required, banned = sentence.phrases
        return sentence._replace(phrases=Phrases(self._distinct([*required, *more]), banned))

    def _distinct(self, phrases: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(self.model.target_tokenizer.normalise, phrases))))

    def _by_line(self, count: int, given: ByText | None, name: str) -> list[tuple[str, ...]]:
        if given is None:
            return [()] * count
        if not isinstance(given, list | tuple) or len(given) != count:
            raise UserError(f"{name} needs a list of phrases for each text, so {count:,} of them in a list.")
        lists = (
            each.split("\t") if isinstance(each, str) else check(each, list[str], name) for each in given
        )
        return list(map(self._distinct, lists))
