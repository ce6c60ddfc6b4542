"""What a summary's ROUGE is read against: the score of the first sentences, and how much is new."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import median_low
from typing import Any

import numpy as np

from seq2lab.data.sentences import join_sentences
from seq2lab.metrics.base import References
from seq2lab.metrics.rouge import ROUGE_METRICS
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.words import ngrams, sentences, words

ORDERS = (1, 2, 3, 4)
MOST_SENTENCES = 3  # papers compare with three, also where the references are longer


def first_sentences(source: str, count: int, language: str | None = None) -> str:
    """The lead baseline's summary."""
    return join_sentences(list(islice(sentences(source, language), count)))


def lead_label(count: int) -> str:
    return "first sentence" if count == 1 else f"first {count} sentences"


def lead_count(references: References, language: str | None = None) -> int:
    """How many sentences the baseline takes: as many as the median reference has, from 1 to 3."""
    counts = [len(list(islice(sentences(each[0], language), MOST_SENTENCES))) for each in references]
    return max(1, median_low(counts))


def new_ngrams(sources: Sequence[str], outputs: Sequence[str]) -> dict[str, float]:
    """By order, "1" to "4": the share, times 100, of all the outputs' n-grams that their source lacks.

    An order that no output is long enough for is left out.
    """
    new, total = Counter[int](), Counter[int]()
    for source, output in zip(map(words, sources), map(words, outputs), strict=True):
        for order in ORDERS:
            written = list(ngrams(output, order))
            absent = set(written).difference(ngrams(source, order))
            new[order] += sum(gram in absent for gram in written)
            total[order] += len(written)
    return {str(order): 100 * new[order] / total[order] for order in ORDERS if total[order]}


def extract_figures(scorer: Scorer, outputs: Sequence[str]) -> dict[str, Any]:
    """`first_sentences` and `new_ngrams`, to store beside the scores. Empty unless a metric is a ROUGE."""
    if not (rouges := {name: metric for name, metric in scorer.metrics.items() if name in ROUGE_METRICS}):
        return {}
    sources = [example.source for example in scorer.examples.values()]
    count = lead_count(scorer.references, scorer.language)
    leads = [first_sentences(source, count, scorer.language) for source in sources]
    baseline: dict[str, float] = {"count": count}
    for name, metric in rouges.items():
        baseline[name] = float(metric.score(np.sum(metric.statistics(leads, scorer.references), 0)))
    written = [outputs[row] for row in scorer.examples]
    return {"first_sentences": baseline, "new_ngrams": new_ngrams(sources, written)}


def extract_lines(scorer: Scorer, figures: Mapping[str, Any]) -> list[str]:
    """The figures of `extract_figures` for the terminal, from any mapping that has them; else no lines."""
    lines = []
    if baseline := figures.get("first_sentences"):
        lines.append(f"The {lead_label(baseline['count'])} of each source: {scorer.summary(baseline)}")
    if shares := figures.get("new_ngrams"):
        parts = (f"{share:.1f}% of {order}-grams" for order, share in shares.items())
        lines.append(f"New in the outputs, not in their source: {', '.join(parts)}")
    return lines
