"""The interval against SciPy's and sacreBLEU's tests, and its error rates in a simulation.

`pytest -s tests/analysis/test_intervals.py` prints the rates.
"""

import numpy as np
import pytest
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest
from scipy import stats

from made_up_runs import sentences, translated
from seq2lab.analysis.comparison.intervals import Sample, difference
from seq2lab.metrics.base import Metric
from seq2lab.metrics.scorer import make_metric

SENTENCES = 100


class Mean(Metric):
    statistics = None

    def score(self, sums):
        return sums[0] / sums[1]


def sample(scores, resamples=100, seed=0):
    """Runs whose sentences have the `scores` [R,N], so that a run's score is their mean."""
    return Sample.of(Mean(), np.stack([scores, np.ones_like(scores)], -1), resamples, seed)


def steady(*scores):
    return sample(np.repeat(np.array(scores, float)[:, None], SENTENCES, 1))


def rate(
    studies, *, seed_luck, output_luck, sentence_luck, gap=0.0, seeds=3, rivals=1, steady_baseline=False
):
    """The share of studies that call a variant different from the baseline.

    The three deviations are in BLEU of the whole test set: of a run's true quality, of its luck with single
    sentences, and of a variant's luck with this test set, which all its seeds share.
    """
    random, scale, found = np.random.default_rng(0), np.sqrt(SENTENCES), 0
    for study in range(studies):
        scores = 40 + random.normal(0, 5, SENTENCES)  # some sentences are hard for all
        scores = scores + random.normal(0, sentence_luck * scale, (1 + rivals, 1, SENTENCES))
        luck = random.normal(0, seed_luck, (1 + rivals, seeds, 1))
        luck[0] *= not steady_baseline
        scores = scores + luck
        scores += random.normal(0, output_luck * scale, scores.shape)
        scores[1:] += gap
        baseline, *others = (sample(each, seed=study) for each in scores)
        outcomes = {difference(each, baseline, rivals).outcome for each in others}
        found += "better" in outcomes if gap else outcomes != {"no measurable difference"}
    print(f"\n{seed_luck=} {output_luck=} {sentence_luck=} {gap=} {seeds=} {rivals=}: {found / studies:.1%}")
    return found / studies


# In each, a variant's runs have a deviation of 0.5 BLEU.
MIXED = {"seed_luck": 0.4, "output_luck": 0.3, "sentence_luck": 0.2}
SEEDS_DOMINATE = {"seed_luck": 0.5, "output_luck": 0.0, "sentence_luck": 0.05}


@pytest.mark.parametrize("luck", [MIXED, SEEDS_DOMINATE], ids=["mixed", "seeds dominate"])
def test_equal_systems_are_seldom_called_different(luck):
    assert rate(1500, **luck) <= 0.06


@pytest.mark.parametrize("luck", [MIXED, SEEDS_DOMINATE], ids=["mixed", "seeds dominate"])
def test_a_gap_of_two_is_mostly_found(luck):
    assert rate(400, gap=2, **luck) >= 0.8


@pytest.mark.parametrize("steady_baseline", [False, True])
def test_two_seeds_give_no_more_false_alarms(steady_baseline):
    assert rate(800, seeds=2, steady_baseline=steady_baseline, **SEEDS_DOMINATE) <= 0.06


def test_with_two_seeds_on_one_side_and_no_other_luck_it_is_students_test():
    found, student = difference(steady(50, 51), steady(40, 40, 40)), stats.ttest_1samp([10, 11], 0)
    assert found.interval == pytest.approx(list(student.confidence_interval()))
    assert (found.p_value, found.outcome) == (pytest.approx(student.pvalue, rel=1e-3), "better")


def test_the_intervals_of_several_comparisons_hold_at_once():
    assert rate(300, rivals=5, **SEEDS_DOMINATE) <= 0.06


@pytest.mark.parametrize("comparisons", [1, 4])
def test_without_luck_in_the_sentences_it_is_welchs_test(comparisons):
    ours, theirs = (43, 44.5, 43.2, 45), (40, 40.3, 39.4)
    found = difference(steady(*ours), steady(*theirs), comparisons)
    welch = stats.ttest_ind(ours, theirs, equal_var=False)
    assert found.interval == pytest.approx(list(welch.confidence_interval(1 - 0.05 / comparisons)))
    assert found.p_value == pytest.approx(comparisons * welch.pvalue)
    assert found.outcome == "better"


def test_a_single_run_borrows_the_other_sides_spread_and_is_never_called_worse():
    found = difference(steady(30), steady(40, 40.3, 39.4))
    student = stats.ttest_ind([30], [40, 40.3, 39.4])
    assert found.interval == pytest.approx(list(student.confidence_interval()))
    assert (found.outcome, found.covers_seeds) == ("lower", False)


def test_equal_runs_and_tiny_test_sets_show_no_difference():
    same = difference(steady(100, 100), steady(100, 100))
    assert (same.interval, same.p_value, same.outcome) == ([0, 0], 1, "no measurable difference")
    tiny = difference(sample(np.full((2, 5), 90.0)), sample(np.full((2, 5), 10.0)))
    assert (tiny.interval, tiny.outcome) == (None, "no measurable difference")


def test_two_single_runs_agree_with_sacrebleus_paired_test():
    references = sentences(150)
    systems = [
        (str(luck), translated(references, errors, luck)[0])
        for luck, errors in enumerate([0.2, 0.21, 0.23, 0.28])
    ]
    _, theirs = PairedTest(systems, {"BLEU": BLEU()}, [references], "ar", n_samples=2000)()
    bleu, each_has_one = make_metric("bleu"), [(text,) for text in references]
    baseline, *others = (
        Sample.of(bleu, np.array([bleu.statistics(texts, each_has_one)])) for _, texts in systems
    )
    found = [difference(each, baseline) for each in others]
    expected = [each.p_value for each in theirs["BLEU"][1:]]
    assert [each.p_value for each in found] == pytest.approx(expected, abs=0.03)
    assert [each.outcome == "lower" for each in found] == [p < 0.05 for p in expected]
    assert [each.interval[1] < 0 for each in found] == [p < 0.05 for p in expected]
    assert min(expected) < 0.05 < max(expected)
