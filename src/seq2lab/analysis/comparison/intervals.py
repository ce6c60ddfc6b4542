"""The difference in score between two groups, with an interval over both seeds and test sentences.

Resampling the seeds too would be simpler, but three seeds say too little about their own spread for that.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit  # the t distribution; scipy.stats is slow to import

from seq2lab.metrics.base import Metric, Statistics
from seq2lab.metrics.significance import bootstrap, p_value, scores_of

CONFIDENCE = 0.95
RESAMPLES = 2000
TRIALS = 10_000  # of approximate randomisation, as in sacreBLEU
FEWEST_SENTENCES = 20  # resampling fewer says next to nothing about other sentences
NO_DIFFERENCE = "no measurable difference"
NO_VERDICT = "no verdict"  # a side has trained on the test set

Part = tuple[float, int]  # of a variance, with its degrees of freedom


class Sample(NamedTuple):
    """A group's runs on the test set."""

    metric: Metric
    rows: Statistics  # [R,N,k]
    scores: NDArray[np.float64]  # [R]
    resampled: NDArray[np.float64]  # their mean on each resampled test set, the same ones for every group

    @classmethod
    def of(cls, metric: Metric, rows: Statistics, resamples: int = RESAMPLES, seed: int = 0) -> "Sample":
        resampled = bootstrap(metric, rows, resamples, seed).mean(1)
        return cls(metric, rows, scores_of(metric, rows.sum(1)), resampled)

    def example_scores(self) -> NDArray[np.float64]:
        """[R,N]: each run's score on each single example."""
        return np.array([[self.metric.example_score(row) for row in run] for run in self.rows], float)


class Difference(NamedTuple):
    """A test score less the baseline's. With too few sentences there is no interval, variance or p-value."""

    score: float
    interval: list[float] | None = None
    p_value: float | None = None
    seed_variance: float | None = None  # also None if neither side has two seeds
    sentence_variance: float | None = None
    degrees_of_freedom: float | None = None  # None if a side has two seeds
    covers_seeds: bool = False  # whether both sides have several seeds, as "better" and "worse" require
    outcome: str = NO_DIFFERENCE  # or NO_VERDICT, "better", "worse", "higher" or "lower"


def difference(group: Sample, baseline: Sample, comparisons: int = 1) -> Difference:
    """With Bonferroni's correction, under which all the `comparisons`' intervals hold at once."""
    gap = float(group.scores.mean() - baseline.scores.mean())
    covers_seeds = min(len(group.scores), len(baseline.scores)) > 1
    sentences = group.rows.shape[1]
    if sentences < FEWEST_SENTENCES:
        return Difference(gap, covers_seeds=covers_seeds)

    seeds = _seed_variances(group.scores, baseline.scores)
    seed_variance = sum(part for part, _ in seeds) if seeds else None
    sentence_variance = float(np.var(group.resampled - baseline.resampled, ddof=1))
    error = math.sqrt((seed_variance or 0) + sentence_variance)
    freedom: float | None
    if error > 1e-9:
        freedom = _satterthwaite([*_inflated(seeds, comparisons), (sentence_variance, sentences - 1)])
        p = 2 * float(stdtr(freedom, -abs(gap) / error))
    else:  # as when all the runs write the same
        freedom, p = sentences - 1, float(abs(gap) < 1e-9)
    if not seeds:
        p = p_value(group.metric, group.rows[0], baseline.rows[0], TRIALS)
    level = (1 - CONFIDENCE) / comparisons
    margin = float(stdtrit(freedom, 1 - level / 2)) * error
    if error > 1e-9 and 2 in (len(group.scores), len(baseline.scores)):
        parts, levels = [*seeds, (sentence_variance, sentences - 1)], np.geomspace(1, 1e-6, 2000)
        margin = float(_cautious_margin(parts, level))
        p, freedom = float(np.interp(abs(gap), _cautious_margin(parts, levels), levels)), None
    p = min(1.0, comparisons * p)

    # For two single runs these are two tests, which can disagree near the threshold.
    if abs(gap) <= margin or p >= 1 - CONFIDENCE:
        outcome = NO_DIFFERENCE
    elif covers_seeds:
        outcome = "better" if group.metric.sign * gap > 0 else "worse"
    else:
        outcome = "higher" if gap > 0 else "lower"
    interval = [gap - margin, gap + margin]
    return Difference(gap, interval, p, seed_variance, sentence_variance, freedom, covers_seeds, outcome)


def _cautious_margin(parts: list[Part], level: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """sqrt(Σ t²·variance), where each part has the t quantile of its own degrees of freedom.

    Two seeds often agree by luck, and Satterthwaite's rule then takes their variance for negligible. This
    margin keeps its `level` of false alarms whatever the true variances are.
    """
    return np.sqrt(sum(stdtrit(freedom, 1 - level / 2) ** 2 * part for part, freedom in parts))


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
