import math

import pytest
import torch

from search_cases import NOTHING, VOCAB, assert_same, log_probs_of, random_model
from seq2lab.data.batching import pad
from seq2lab.search.beam import beam_search
from seq2lab.search.exact import exact_search
from seq2lab.search.forced import force
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Ensemble
from seq2lab.search.table import Table
from tiny import sentences


@pytest.mark.parametrize("seed", range(4))
def test_an_ensemble_of_a_model_with_itself_is_that_model(seed):
    model, source, scoring = (
        random_model(seed),
        sentences([4, 1, 3], VOCAB, seed),
        Scoring.create([6, 3, 5], 1),
    )
    steppers = model, Ensemble([model] * 3)
    for both in zip(*(beam_search(s, source, scoring, 4, 3).hypotheses() for s in steppers), strict=True):
        assert_same(*both)
    assert_same(*(exact_search(s, source, scoring, [NOTHING] * 3, 1000) for s in steppers))


def test_it_takes_the_mean_of_probabilities():
    first, second = Table({"": {"a": 0.9, "b": 0.1, "c": 0}}), Table({"": {"a": 0.1, "b": 0.6, "c": 0.3}})
    [found] = beam_search(Ensemble([first, second]), first.source, Scoring.create([3]), 3, 3).hypotheses()
    shares = {first.decode(each.tokens): math.exp(each.log_prob) for each in found}
    assert shares == pytest.approx({"a": 0.5, "b": 0.35, "c": 0.15})


def test_members_may_differ_in_architecture():
    ensemble, source = Ensemble([random_model(seed) for seed in range(3)]), sentences([4, 1], VOCAB)
    found = [best for [best] in beam_search(ensemble, source, Scoring.create([7, 3], 2), 3).hypotheses()]
    forced = force(ensemble, source, torch.from_numpy(pad([each.tokens for each in found])))
    assert [sum(t.log_prob for t in row) for row in forced] == pytest.approx(
        [h.log_prob for h in found], abs=1e-4
    )


def test_forced_decoding_equals_teacher_forcing():
    model, source, targets = random_model(1), sentences([4, 1, 2], VOCAB), [[4, 5, 5], [], [5]]
    for row, tokens in enumerate(force(model, source, torch.from_numpy(pad(targets)), runners_up=9)):
        [expected] = log_probs_of(model, source[row], [targets[row]])
        assert sum(token.log_prob for token in tokens) == pytest.approx(expected, abs=1e-4)
        for token in tokens:
            others = [log_prob for _, log_prob in token.runners_up]
            assert others == sorted(others, reverse=True)
            assert sum(map(math.exp, [token.log_prob, *others])) == pytest.approx(1, abs=1e-5)
