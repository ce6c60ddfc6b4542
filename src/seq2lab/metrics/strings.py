"""Metrics for short outputs that are right or wrong, such as inflected words and pronunciations."""

from collections.abc import Sequence
from typing import Literal

from rapidfuzz.distance import Levenshtein

from seq2lab.data.languages import is_unsegmented
from seq2lab.data.lines import clean
from seq2lab.metrics.base import Metric, References, Statistics
from seq2lab.registry import register

MOSTLY_SPACED = 0.8  # the share of references with a space from which spaces separate the symbols


@register("metric", "accuracy")
class Accuracy(Metric):
    """The share of outputs that equal one of their references."""

    signature = "case:mixed|norm:nfc"

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[tuple[int, int]]:
        pairs = zip(hypotheses, references, strict=True)
        return [(int(clean(text) in map(clean, right)), 1) for text, right in pairs]

    def score(self, sums: Statistics) -> float:
        return 100 * sums[0] / sums[1]


@register("metric", "error_rate")
class ErrorRate(Metric):
    """The edits that turn each output into its nearest reference, over the length of those references.

    The unit is the same for the whole set: a token, such as a phoneme or a word, where spaces separate them.
    """

    higher_is_better = False

    def __init__(self, references: References = (), unit: Literal["token", "character"] | None = None):
        texts = [text for each in references for text in map(clean, each) if text]
        symbols = {symbol for text in texts if " " in text for symbol in text.split()}
        # A word of one phoneme has no space, but its phoneme stands between spaces elsewhere.
        spaced = sum(" " in text or text in symbols for text in texts) >= MOSTLY_SPACED * len(texts)
        self.unit = unit or ("token" if spaced and not is_unsegmented(texts) else "character")
        self.signature = f"unit:{self.unit}|case:mixed|norm:nfc"

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[tuple[int, int]]:
        rows = []
        for hypothesis, given in zip(hypotheses, references, strict=True):
            output, *right = map(self._symbols, (hypothesis, *given))
            found = [(Levenshtein.distance(output, each), len(each)) for each in right]
            rows.append(min(found, key=lambda row: (row[0], -row[1])))  # a tie goes to the longer reference
        return rows

    def score(self, sums: Statistics) -> float:
        return 100 * sums[0] / max(1, sums[1])

    def _symbols(self, text: str) -> Sequence[str]:
        return clean(text).split() if self.unit == "token" else clean(text)
