import math
import random
from collections import Counter

import pytest
import torch
from sacrebleu.metrics import CHRF
from torch.overrides import TorchFunctionMode

from search_cases import VOCAB, alone, assert_same, list_all, log_probs_of, random_model
from seq2lab.data.tokenizer import BOS, EOS, PAD
from seq2lab.search import sampling
from seq2lab.search.mbr import pairwise_chrf, rank_by_agreement
from seq2lab.search.sampling import sample
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import Table
from tiny import sentences

DRAWS = 4000


@pytest.fixture(params=["as on a CPU", "as on a GPU"])
def either_way(request, monkeypatch):
    if request.param == "as on a GPU":
        monkeypatch.setattr(sampling, "CHEAP_CALLS", set())


def assert_frequency(count, probability):
    assert abs(count - DRAWS * probability) <= 4 * math.sqrt(DRAWS * probability * (1 - probability)) + 1


@pytest.mark.parametrize("seed", range(4))
def test_frequencies_match_the_models_probabilities(seed, either_way):
    model, source = random_model(seed), sentences([3], VOCAB, seed)
    model.output.project.weight *= 0.3
    model.output.project.bias[[PAD, BOS, EOS]] = model.output.project.bias.new_tensor([-50, -50, 0.5])
    [drawn] = sample(model, source, Scoring.create([5]), DRAWS, seed=seed)
    counts = Counter(tuple(each.tokens) for each in drawn)
    assert len(counts) > 10
    for each in list_all(model, source[0], 4, 0):  # all but those whose end the limit forces
        assert_frequency(counts[tuple(each.tokens)], math.exp(each.log_prob))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 0.5}, [0.25, 0.09, 0.0225, 0.0025]),
        ({"top_k": 3}, [0.5, 0.3, 0.15, 0]),
        ({"top_k": 1000}, [0.5, 0.3, 0.15, 0.05]),
        ({"top_p": 0.6}, [0.5, 0.3, 0, 0]),
        ({"top_p": 1e-9}, [1, 0, 0, 0]),
        ({"top_k": 2, "top_p": 0.6}, [1, 0, 0, 0]),
    ],
)
def test_the_options_reshape_the_draws_but_not_their_log_probabilities(options, weights):
    row = {"a": 0.5, "b": 0.3, "c": 0.15, "d": 0.05}
    table = Table({"": row})
    [drawn] = sample(table, table.source, Scoring.create([3]), DRAWS, **options)
    counts = Counter((table.decode(each.tokens), round(math.exp(each.log_prob), 4)) for each in drawn)
    assert set(counts) == {pair for pair, weight in zip(row.items(), weights, strict=True) if weight}
    for pair, weight in zip(row.items(), weights, strict=True):
        assert_frequency(counts[pair], weight / sum(weights))


@pytest.mark.parametrize("seed", range(3))
def test_draws_follow_from_the_seed_and_the_sentence_alone(seed, either_way):
    model, source, limits = random_model(seed, 12), sentences([5, 1, 3], 12, seed), [9, 3, 6]

    def draw(source, limits, seed):
        return sample(model, source, Scoring.create(limits, 1), 4, temperature=2, seed=seed)

    together = draw(source, limits, 7)
    assert together != draw(source, limits, 8)
    for row, drawn in enumerate(together):
        assert_same(drawn, draw(alone(source, row), [limits[row]], 7)[0])
        forced = log_probs_of(model, source[row], [each.tokens for each in drawn])
        assert [each.log_prob for each in drawn] == pytest.approx(forced, abs=1e-4)


def test_sentences_draw_independently_of_each_other(either_way):
    noise = sampling._Noise(0, torch.arange(4, 4 + DRAWS)[:, None])
    first, second = (noise.draw(torch.zeros(DRAWS, 1, 2), torch.arange(DRAWS))[:, 0] for _ in range(2))
    for one_and_another in (2 * first + second, 2 * first + first.roll(1)):
        for count in one_and_another.bincount().tolist():
            assert_frequency(count, 1 / 4)


def test_on_a_gpu_a_step_has_no_kernel_for_each_sentence_and_seldom_waits(monkeypatch):
    class Calls(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls[function.__name__] += 1
            return function(*args, **kwargs or {})

    monkeypatch.setattr(sampling, "CHEAP_CALLS", set())
    model, source, calls = random_model(0), sentences([3] * 5, VOCAB), Counter()
    with Calls():
        sample(model, source, Scoring.create([16] * 5, min_length=15), 2)
    assert (calls["uniform_"], calls["all"], calls["nonzero"]) == (16, 2, 1)


@pytest.mark.parametrize("seed", range(4))
def test_mbr_ranks_by_sacrebleus_chrf(seed):
    dice, chrf = random.Random(seed), CHRF()
    texts = ["".join(dice.choices("ab c狗", k=dice.choice([0, 1, 3, 12, 30]))) for _ in range(9)]
    texts += dice.choices(texts, k=4)
    expected = [[chrf.sentence_score(text, [other]).score / 100 for other in texts] for text in texts]
    assert pairwise_chrf(texts).tolist() == [pytest.approx(row) for row in expected]
    ranked = rank_by_agreement(texts)
    assert sorted(texts[place] for place in ranked) == sorted(set(texts))
    means = [sum(expected[place]) for place in ranked]
    assert means == pytest.approx(sorted(means, reverse=True))


def test_mbr_prefers_the_consensus_to_the_commonest():
    samples = ["oui", "oui", "the cat sat", "the cat sits", "a cat sat", "the cat sat down"]
    assert samples[rank_by_agreement(samples)[0]].startswith("the cat sat")
