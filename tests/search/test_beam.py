import random

import pytest
import torch

from search_cases import alone, assert_same, greedy, list_all, log_probs_of, random_model
from seq2lab.search.beam import beam_search
from seq2lab.search.candidates import BLOCK, best_candidates, best_candidates_by_blocks
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import END, Table
from seq2lab.search.trace import trace_beam
from tiny import sentences

SEEDS = range(6)
LIMITS = [9, 4, 12, 7]


def batch(seed, vocab=12):
    return random_model(seed, vocab), sentences([5, 1, 7, 3], vocab, seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_beam_of_one_is_greedy(seed):
    model, source = batch(seed)
    found = beam_search(model, source, Scoring.create(LIMITS, seed % 2), 1).hypotheses()
    assert [best.tokens for [best] in found] == [greedy(model, source[n], LIMITS[n]) for n in range(4)]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_n_best_are_sorted_distinct_and_scored_as_when_forced(seed):
    model, source = batch(seed)
    for row, found in enumerate(beam_search(model, source, Scoring.create(LIMITS, 0.7), 5, 4).hypotheses()):
        forced = log_probs_of(model, source[row], [each.tokens for each in found])
        scores = [each.score for each in found]
        assert [each.log_prob for each in found] == pytest.approx(forced, abs=1e-4)
        assert scores == pytest.approx([each.log_prob / (len(each.tokens) + 1) ** 0.7 for each in found])
        assert scores == sorted(scores, reverse=True)
        assert len({tuple(each.tokens) for each in found}) == 4
        assert all(len(each.tokens) < LIMITS[row] for each in found)


@pytest.mark.parametrize("penalty", [0, 0.6, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_an_unpruned_beam_equals_listing_every_sequence(seed, penalty):
    model, source, limits = random_model(seed), sentences([4, 2], 6, seed), [4, 5]
    found = beam_search(model, source, Scoring.create(limits, penalty), 200, 5).hypotheses()
    for row, limit in enumerate(limits):
        assert_same(found[row], list_all(model, source[row], limit, penalty)[:5])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_result_does_not_depend_on_its_batch(seed):
    model, source = batch(seed)
    together = beam_search(model, source, Scoring.create(LIMITS, 1), 3, 2).hypotheses()
    for row, limit in enumerate(LIMITS):
        [single] = beam_search(model, alone(source, row), Scoring.create([limit], 1), 3, 2).hypotheses()
        assert_same(together[row], single)


@pytest.mark.parametrize("seed", range(3))
def test_the_plain_path_gives_the_same(seed, monkeypatch):
    model, source = batch(seed, vocab=9 * BLOCK + 5)
    fast = beam_search(model, source, Scoring.create(LIMITS, 1), 4, 3).hypotheses()
    monkeypatch.setenv("SEQ2LAB_PLAIN", "all")
    plain = beam_search(model, source, Scoring.create(LIMITS, 1), 4, 3).hypotheses()
    for both in zip(fast, plain, strict=True):
        assert_same(*both)


@pytest.mark.parametrize("seed", range(20))
def test_top_k_by_blocks_equals_the_plain_one(seed):
    dice, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    count, vocab = dice.randint(1, 6), BLOCK * dice.randint(13, 20) + dice.choice([0, 1, 17, BLOCK - 1])
    so_far, log_probs = (
        torch.randn(3, count, generator=generator),
        torch.randn(3, count, vocab, generator=generator),
    )
    log_probs[0, :, -3:] += 5  # the best lie in the last, short block
    log_probs[1, :, 2:] = -torch.inf  # fewer candidates than slots
    so_far[1:, 1:] = -torch.inf
    plain, fast = (
        best_candidates(so_far, log_probs, count),
        best_candidates_by_blocks(so_far, log_probs, count),
    )
    assert torch.equal(plain[0], fast[0])
    for expected, found in zip(plain[1:], fast[1:], strict=True):
        assert torch.equal(expected[plain[0].isfinite()], found[plain[0].isfinite()])


def test_a_huge_divisor_does_not_end_the_search():
    table = Table({"": {"a": 0.6, "b": 0.4}, "a": {"c": 1}, "b": {END: 1}})
    [[best]] = beam_search(table, table.source, Scoring.create([20_000], 10), 2).hypotheses()
    assert table.decode(best.tokens) == "a c"


def test_a_trace_shows_each_candidates_fate():
    table = Table({"": {"a": 0.5, "the": 0.4, "one": 0.1}, "a": {"cat": 0.6, "dog": 0.4}})
    steps, result = trace_beam(table, table.source, Scoring.create([5]), 2, dropped=1)
    shown = [
        [(c.parent, table.words[c.token], round(torch.e**c.log_prob, 4), c.fate) for c in step]
        for step in steps
    ]
    assert shown == [
        [(None, "a", 0.5, "kept"), (None, "the", 0.4, "kept"), (None, "one", 0.1, "dropped")],
        [(1, END, 0.4, "finished"), (0, "cat", 0.3, "kept"), (0, "dog", 0.2, "dropped")],
    ]
    assert table.decode(result.tokens) == "the"
