"""ROUGE (Lin 2004) as papers report it: the mean F1, stemmed for English, with ROUGE-L over sentences."""

from collections.abc import Sequence
from functools import lru_cache

from seq2lab.core.registry import register
from seq2lab.metrics.base import Ratio, References, nrefs
from seq2lab.metrics.words import is_english, sentences, unmarked, words

ROUGE_METRICS = frozenset({"rouge1", "rouge2", "rougeL"})


class _Words:
    """The library's own tokenizer, except that letters outside ASCII are kept."""

    def __init__(self, stem: bool) -> None:
        from rouge_score_rs.tokenizers import DefaultTokenizer

        self._ascii = DefaultTokenizer(use_stemmer=stem)

    def tokenize(self, text: str) -> list[str]:
        if text.isascii():
            return self._ascii.tokenize(unmarked(text))
        return [self._ascii.tokenize(word)[0] if word.isascii() else word for word in words(text)]


@register("metric", "rouge1", variant="1")
@register("metric", "rouge2", variant="2")
@register("metric", "rougeL", variant="Lsum")
class Rouge(Ratio):
    """The F1 of the n-grams, or of the longest common subsequences, that an output shares with its reference.

    Of several references, the best counts. A row holds that F1, and 1.
    """

    ignores_form = splits_at_marks = True

    def __init__(self, references: References = (), language: str | None = None, variant: str = "1") -> None:
        from rouge_score_rs.rouge_scorer import RougeScorer  # only those who ask for a ROUGE run its code

        stem = is_english((text for each in references for text in each), language)
        self._type, self._language = f"rouge{variant}", language
        self._scorer = RougeScorer([self._type], tokenizer=_Words(stem))
        self._row = lru_cache(50_000)(self._best)  # systems often agree on an output
        self.label = f"ROUGE-{variant[0]}"
        stemmer = "porter" if stem else "no"
        self.signature = f"{nrefs(references)}|type:{self._type}|measure:f1|case:lc|tok:words|stem:{stemmer}"

    def statistics(self, hypotheses: Sequence[str], references: References) -> list[tuple[float, int]]:
        return [(self._row(text, *given), 1) for text, given in zip(hypotheses, references, strict=True)]

    def _best(self, *texts: str) -> float:
        if self._type == "rougeLsum":  # which reads a sentence from each line
            texts = tuple("\n".join(sentences(text, self._language)) for text in texts)
        return self._scorer.score_multi(texts[1:], texts[0])[self._type].fmeasure
