"""The test sentences on which the groups differ most."""

from collections.abc import Sequence

import numpy as np

from seq2lab.analysis.comparison.intervals import Sample
from seq2lab.analysis.comparison.records import Example, Output
from seq2lab.analysis.comparison.runs import Run
from seq2lab.data.languages import length
from seq2lab.metrics.scorer import Scorer

EXAMPLES = 12


def examples(test: Scorer, samples: Sequence[Sample], best: Sequence[tuple[int, Run]]) -> list[Example]:
    """Each group has a sample, and is shown by its `best` run, which comes with its index in the group."""
    scores = [np.array([[*map(each.metric.example_score, run)] for run in each.rows]) for each in samples]
    means = np.array([each.mean(0) for each in scores])
    shown = np.array([each[index] for each, (index, _) in zip(scores, best, strict=True)])
    # The gap must be there both over the seeds and in the outputs that the reader sees. One word changes the
    # score of a short sentence a lot, so short ones count for less.
    lengths = [length(references[0]) for references in test.references]
    gaps = np.minimum(np.ptp(means, axis=0), np.ptp(shown, axis=0)) * np.sqrt(lengths)
    rows = list(test.examples)
    return [
        Example(
            line=rows[index] + 1,
            source=test.examples[rows[index]].source,
            reference=test.references[index][0],
            references=list(test.references[index]),
            outputs=[
                Output(text=run.hypotheses[rows[index]], score=float(own), mean_score=float(mean))
                for (_, run), own, mean in zip(best, shown[:, index], means[:, index], strict=True)
            ],
        )
        for index in np.argsort(-gaps, kind="stable")[:EXAMPLES].tolist()
        if gaps[index] > 1e-6
    ]
