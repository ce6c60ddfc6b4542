"""A glossary: source terms with their translations, and which of them a sentence holds."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path

import regex

from seq2lab.data.kinds import TRANSLATION
from seq2lab.data.languages import LETTER
from seq2lab.data.lines import clean, printable
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

LONGEST_TERM = 200  # characters
_WORD = regex.compile(rf"{LETTER.pattern}+|\S", regex.V1)  # or a mark, or a character of an unspaced script
_TERMS = replace(TRANSLATION, column_names=(("term",), ("translation",)))
_HEADING = re.compile(r"(?i)(\w+[ _])?(term|translation)s?")
_ABOUT_TRAINING = re.compile(r" (?:[^.]|\.\S)*data\.(?:columns|source_lang|lists).*")

Words = tuple[str, ...]


class Glossary:
    """A term is found as whole words, in any case unless it is all in capitals, as "US" is."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        # A table may have other columns for a mixture's other languages.
        self.of_languages: Callable[[tuple[str, str]], Glossary] = lambda languages: self
        self._terms: dict[Words, str] = {}
        for term, translation in ((clean(term), clean(translation)) for term, translation in pairs):
            if max(len(term), len(translation)) > LONGEST_TERM:
                raise UserError(
                    f"The glossary's {term[:40]!r} is past {LONGEST_TERM} characters. Shorten it."
                )
            if term and translation:
                self._terms.setdefault(_words(term), translation)
        self._in_any_case = {
            _folded(words): self._terms[words]
            for words in reversed(self._terms)
            if not "".join(words).isupper()
        }
        self._lengths: defaultdict[str, set[int]] = defaultdict(set)  # by a term's first word
        for words in self._terms:
            self._lengths[words[0].casefold()].add(len(words))

    @classmethod
    def read(cls, path: Path, languages: tuple[str, str], encoding: str | None = None) -> "Glossary":
        """From any table that training reads."""
        from seq2lab.data.readers import Request, read_shards

        known = languages[0] or "source", languages[1] or "target"
        request = Request(known, encoding=encoding, task=_TERMS)
        try:
            [parts] = read_shards(request, [[path]])
            pairs = [(clean(pair.source), clean(pair.target)) for pair in chain(*parts.values())]
        except UserError as error:
            remedy = " A glossary has two columns, which its first row may name source and target."
            raise UserError(_ABOUT_TRAINING.sub(remedy, str(error), count=1)) from None
        if all(map(_HEADING.fullmatch, pairs[0])):  # a reader takes such words for a pair like the others
            del pairs[0]
        glossary = cls(pairs)
        if odd := [term for term, translation in pairs if glossary._terms.get(_words(term)) != translation]:
            log.warning(
                f"Warning: {printable(str(path))}: rows with a blank side, or with a term's second "
                f"translation, are left out: {len(odd):,}, such as {odd[0]!r}."
            )
        return glossary

    def translations(self, sentence: str) -> list[str]:
        """Those of the terms in `sentence`, from left to right. Where terms overlap, the longest wins."""
        words = _words(clean(sentence)) if self._terms else ()
        spans = [(at, n) for at, word in enumerate(words) for n in self._lengths.get(word.casefold(), ())]
        found, free = {}, set(range(len(words)))
        for start, length in sorted(spans, key=lambda span: -span[1]):
            term, places = words[start : start + length], range(start, start + length)
            translation = self._terms.get(term) or self._in_any_case.get(_folded(term))
            if translation and free.issuperset(places):
                found[start] = translation
                free.difference_update(places)
        return [found[start] for start in sorted(found)]


GivenGlossary = Glossary | Mapping[str, str] | str | PathLike[str]


def _words(text: str) -> Words:
    return tuple(_WORD.findall(text.replace("’", "'")))


def _folded(words: Words) -> Words:
    return tuple(word.casefold() for word in words)
