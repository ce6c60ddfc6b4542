import math

import pytest

from search_cases import NOTHING, VOCAB, alone, assert_same, list_all, random_model
from seq2lab.search import exact
from seq2lab.search.beam import beam_search
from seq2lab.search.exact import exact_search
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import Table
from tiny import sentences

LIMITS = [6, 3, 5]


def beam(model, source, scoring, width):
    return [best for [best] in beam_search(model, source, scoring, width).hypotheses()]


@pytest.mark.parametrize("seed", range(12))
def test_it_equals_listing_every_sequence_and_no_beam_scores_above_it(seed, monkeypatch):
    monkeypatch.setattr(exact, "PIECE", [2, 7, 256][seed % 3])
    model, source, penalty = random_model(seed), sentences([4, 1, 3], VOCAB, seed), [0, 0.6, 1, 2][seed % 4]
    scoring = Scoring.create(LIMITS, penalty)
    expected = [list_all(model, source[row], limit, penalty)[0] for row, limit in enumerate(LIMITS)]
    for seeds in ([NOTHING] * 3, beam(model, source, scoring, 1)):
        found = exact_search(model, source, scoring, seeds, 1000)
        assert_same(found, expected)
        assert all(best.proven for best in found)
    for width in (1, 2, 5, 30):
        for narrow, best in zip(beam(model, source, scoring, width), found, strict=True):
            assert narrow.score <= best.score + 1e-5


def test_under_any_budget_a_proof_is_true_and_the_batch_changes_nothing(monkeypatch):
    monkeypatch.setattr(exact, "PIECE", 4)
    proofs = []
    for seed, budget in enumerate([1, 5, 10, 20, 30, 40, 60, 90]):
        model, source = random_model(seed), sentences([4, 1, 3], VOCAB, seed)
        scoring = Scoring.create(LIMITS, 1)
        seeds = beam(model, source, scoring, 1)
        for row, best in enumerate(exact_search(model, source, scoring, seeds, budget)):
            own = Scoring.create([LIMITS[row]], 1)
            [single] = exact_search(model, alone(source, row), own, [seeds[row]], budget)
            assert_same([best], [single])
            assert best.proven == single.proven
            assert best.score >= seeds[row].score
            if best.proven:
                assert_same([best], list_all(model, source[row], LIMITS[row], 1)[:1])
            proofs.append(best.proven)
    assert set(proofs) == {True, False}


def test_the_budget_and_the_piece_bound_the_work(monkeypatch):
    table = Table({word: {"a": 0.5, "b": 0.499, "</s>": 0.001} for word in ("", "a", "b")}, order=1)
    step, rows = table.step, []
    monkeypatch.setattr(table, "step", lambda tokens, state: rows.append(len(tokens)) or step(tokens, state))
    [best] = exact_search(table, table.source, Scoring.create([40], 1), [NOTHING], 3000)
    assert best.proven is False
    assert math.isfinite(best.score)
    assert max(rows) == exact.PIECE
    assert sum(rows) <= 1 + 3000
