"""The test sentences on which the groups differ most."""

from collections.abc import Sequence

import numpy as np

from seq2lab.analysis.comparison.groups import Group
from seq2lab.analysis.comparison.records import Example, Output
from seq2lab.metrics.bleu_counts import Counts, bleu_of_sums

EXAMPLES = 12


def examples(groups: Sequence[Group], counts: Sequence[Counts]) -> list[Example]:
    """`counts` holds [R,N,10] for each group. Each is shown by its best run on validation."""
    scores = [bleu_of_sums(each, effective_order=True) for each in counts]
    means = np.array([each.mean(0) for each in scores])
    shown = np.array(
        [each[group.runs.index(group.best_run)] for group, each in zip(groups, scores, strict=True)]
    )
    # The gap must be there both over the seeds and in the translations that the reader sees. One word moves
    # the BLEU of a short sentence far, so short ones count for less.
    gaps = np.minimum(np.ptp(means, axis=0), np.ptp(shown, axis=0)) * np.sqrt(counts[0][0, :, -1])
    sources, references = groups[0].runs[0].test_set
    return [
        Example(
            line=place + 1,
            source=sources[place],
            reference=references[place],
            outputs=[
                Output(text=group.best_run.hypotheses[place], bleu=float(own), mean_bleu=float(mean))
                for group, own, mean in zip(groups, shown[:, place], means[:, place], strict=True)
            ],
        )
        for place in np.argsort(-gaps, kind="stable")[:EXAMPLES].tolist()
        if gaps[place] > 1e-6
    ]
