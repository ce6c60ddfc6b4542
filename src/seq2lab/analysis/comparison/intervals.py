"""The difference in score between two groups, with an interval for the luck of both seeds and sentences.

Resampling the seeds too would be simpler, but three seeds say too little about their own spread for that.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from seq2lab.analysis.comparison.records import Difference
from seq2lab.metrics.base import Metric, Statistics
from seq2lab.metrics.significance import bootstrap, p_value, scores_of

CONFIDENCE = 0.95
RESAMPLES = 2000
TRIALS = 10_000  # of approximate randomisation, as in sacreBLEU
FEWEST_SENTENCES = 20  # resampling fewer says next to nothing about other sentences

Part = tuple[float, int]  # of a variance, with its degrees of freedom


@dataclass(frozen=True)
class Sample:
    """A group's runs on the test set."""

    metric: Metric
    rows: Statistics  # [R,N,k]
    scores: NDArray[np.float64]  # [R]
    resampled: NDArray[np.float64]  # their mean on each resampled test set, the same ones for every group

    @classmethod
    def of(cls, metric: Metric, rows: Statistics, resamples: int = RESAMPLES, seed: int = 0) -> "Sample":
        resampled = bootstrap(metric, rows, resamples, seed).mean(1)
        return cls(metric, rows, scores_of(metric, rows.sum(1)), resampled)


def difference(group: Sample, baseline: Sample, comparisons: int = 1) -> Difference:
    """With Bonferroni's correction, under which all the `comparisons`' intervals hold at once."""
    gap = float(group.scores.mean() - baseline.scores.mean())
    sentences = group.rows.shape[1]
    found = Difference(
        score=gap,
        interval=None,
        p_value=None,
        seed_variance=None,
        sentence_variance=None,
        degrees_of_freedom=None,
        covers_seeds=min(len(group.scores), len(baseline.scores)) > 1,
        outcome="no measurable difference",
    )
    if sentences < FEWEST_SENTENCES:
        return found

    seeds = _seed_variances(group.scores, baseline.scores)
    sentence_variance = float(np.var(group.resampled - baseline.resampled, ddof=1))
    parts = [*seeds, (sentence_variance, sentences - 1)]
    variance = sum(part for part, _ in parts)
    if variance > 1e-18:
        freedom = _satterthwaite([*_inflated(seeds, comparisons), parts[-1]])
        p = 2 * float(stdtr(freedom, -abs(gap) / math.sqrt(variance)))
    else:  # as when all the runs write the same
        freedom, p = sentences - 1, float(abs(gap) < 1e-9)
    if not seeds:
        p = p_value(group.metric, group.rows[0], baseline.rows[0], TRIALS)
    margin = float(stdtrit(freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons))) * math.sqrt(variance)

    found["interval"] = [gap - margin, gap + margin]
    found["p_value"] = min(1.0, comparisons * p)
    found["seed_variance"] = sum(part for part, _ in seeds) if seeds else None
    found["sentence_variance"] = sentence_variance
    found["degrees_of_freedom"] = freedom
    # For two single runs these are two tests, which can disagree near the edge.
    if abs(gap) > margin and comparisons * p < 1 - CONFIDENCE:
        if found["covers_seeds"]:
            found["outcome"] = "better" if group.metric.sign * gap > 0 else "worse"
        else:
            found["outcome"] = "higher" if gap > 0 else "lower"
    return found


def _satterthwaite(parts: list[Part]) -> float:
    """The degrees of freedom of a sum of estimated variances."""
    total = sum(part for part, _ in parts)
    return 1 / sum((part / total) ** 2 / freedom for part, freedom in parts)


def _inflated(seeds: list[Part], comparisons: int) -> list[Part]:
    """The seeds' parts, larger for several comparisons and as they are for one.

    Seeds that agree by luck shrink the variance and also raise its degrees of freedom, and far out in the
    tails, where the correction looks, that makes most false alarms. The factor was chosen by simulation.
    """
    return [(part * comparisons ** (1 / sum(own for _, own in seeds)), freedom) for part, freedom in seeds]


def _seed_variances(*sides: NDArray[np.float64]) -> list[Part]:
    """What the seeds add to the variance of the difference."""
    known = [scores for scores in sides if len(scores) > 1]
    # A single run is no steadier than those of the other side, whose spread is the best guess at its own.
    borrowed = len(sides) - len(known)
    return [(float(scores.var(ddof=1)) * (1 / len(scores) + borrowed), len(scores) - 1) for scores in known]
