"""Metrics for short outputs that are right or wrong, such as inflected words and pronunciations."""

import unicodedata
from collections.abc import Sequence
from typing import Literal

import regex
from rapidfuzz.distance import Levenshtein

from seq2lab.core.registry import register
from seq2lab.data.symbols import is_spaced
from seq2lab.metrics.base import Ratio, References

Unit = Literal["token", "character"]

LETTERS_OF_A_PHONEME = 2  # at most, on average: as in AH0 and tʃʰ, whose digits and marks are no letters
_LETTER = regex.compile(r"[^\P{L}\p{Lm}]|[^\P{M}\p{Inherited}]")  # or a sign such as a vowel of Hindi


def error_unit(texts: Sequence[str]) -> Unit:
    """Tokens where spaces separate symbols, and characters where they separate words."""
    tokens = sum(len(text.split()) for text in texts)
    letters = len(_LETTER.findall(unicodedata.normalize("NFD", "".join(texts))))
    are_phonemes = tokens >= 1.5 * len(texts) and letters <= LETTERS_OF_A_PHONEME * tokens
    # A verb's forms repeat too, but are short.
    are_long_symbols = tokens >= 3 * len(texts) and is_spaced(texts)
    return "token" if are_phonemes or are_long_symbols else "character"


@register("metric", "accuracy")
class Accuracy(Ratio):
    """The share of outputs that equal one of their references."""

    signature = "case:mixed"

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[tuple[int, int]]:
        return [(int(text in right), 1) for text, right in zip(hypotheses, references, strict=True)]


@register("metric", "error_rate")
@register("metric", "token_error_rate", unit="token")
@register("metric", "character_error_rate", unit="character")
class ErrorRate(Ratio):
    """The edits that turn each output into its nearest reference, over the length of those references.

    A model knows its `unit` from its training targets. For a file of outputs, the references tell.
    """

    higher_is_better = False

    def __init__(self, references: References = (), unit: Unit | None = None) -> None:
        self.unit = unit or error_unit([text for each in references for text in each])
        self.signature = f"unit:{self.unit}|case:mixed"

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[tuple[int, int]]:
        rows = []
        for hypothesis, given in zip(hypotheses, references, strict=True):
            output, *right = map(self._symbols, (hypothesis, *given))
            found = [(Levenshtein.distance(output, each), len(each)) for each in right]
            rows.append(min(found, key=lambda row: (row[0], -row[1])))  # a tie goes to the longer reference
        return rows

    def _symbols(self, text: str) -> Sequence[str]:
        return text.split() if self.unit == "token" else text
