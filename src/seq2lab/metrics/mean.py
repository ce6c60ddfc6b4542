"""A mixture's score: the plain mean over its corpora of each one's own score."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from seq2lab.metrics.base import Metric, References, Statistics


class MeanOverCorpora(Metric):
    """For the corpora's examples end to end. A row has a block for each corpus: a count, then its statistics.

    So any subset can be scored as under any metric. A corpus with no example in it is left out of the mean.
    """

    def __init__(self, metrics: Sequence[Metric], sizes: Sequence[int]) -> None:
        self._metrics, ends = metrics, np.cumsum(sizes)
        self._spans = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        first = metrics[0]
        self.name, self.label, self.higher_is_better = first.name, first.label, first.higher_is_better
        signatures = dict.fromkeys(metric.signature for metric in metrics)
        self.signature = f"mean:{len(metrics)}-corpora|{' and '.join(signatures)}"

    def statistics(self, hypotheses: Sequence[str], references: References) -> Statistics:
        blocks = []
        for metric, span in zip(self._metrics, self._spans, strict=True):
            own = np.insert(metric.statistics(hypotheses[span], references[span]), 0, 1, axis=1)
            blocks.append(np.pad(own, ((span.start, len(references) - span.stop), (0, 0))))
        return np.hstack(blocks)

    def score(self, sums: Statistics) -> float:
        return fmean(metric.score(own) for metric, own in self._present(sums))

    def example_score(self, row: Statistics) -> float:
        [(metric, own)] = self._present(row)
        return metric.example_score(own)

    def extras(self, sums: Statistics) -> dict[str, float]:
        found = [metric.extras(own) for metric, own in self._present(sums)]
        return {key: fmean(each[key] for each in found) for key in found[0]}

    def objection(self, references: References) -> str | None:
        if len(references) != self._spans[-1].stop:  # a subset, whose corpora are unknown
            return self._metrics[0].objection(references)
        own = zip(self._metrics, self._spans, strict=True)
        objections = (metric.objection(references[span]) for metric, span in own)
        return next((f"In one of the corpora, {each}" for each in objections if each), None)

    def _present(self, sums: Statistics) -> list[tuple[Metric, Statistics]]:
        blocks = zip(self._metrics, sums.reshape(len(self._metrics), -1), strict=True)
        return [(metric, block[1:]) for metric, block in blocks if block[0]]
