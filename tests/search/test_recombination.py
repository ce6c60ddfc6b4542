import itertools
import math
import random

import pytest

from search_cases import recombining_search
from seq2lab.search.beam import beam_search
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import END, Table

WORDS = "abc"


def markov_rows(order, seed):
    dice, rows = random.Random(seed), {}
    for context in (c for length in range(order + 1) for c in itertools.product(WORDS, repeat=length)):
        weights = [dice.random() + 0.5 for _ in WORDS] + [dice.random() ** 4 / 100]
        rows[" ".join(context)] = {w: p / sum(weights) for w, p in zip([*WORDS, END], weights, strict=True)}
    return rows


def viterbi(rows, order, limit, penalty):
    """The textbook's trellis: for each length and state, the best path that reaches it."""
    column, endings = {(): (0.0, [])}, []
    for length in range(1, limit + 1):
        following = {}
        for state, (log_prob, path) in column.items():
            row = rows[" ".join(state)]
            endings.append(((log_prob + math.log(row[END])) / length**penalty, " ".join(path)))
            for word in WORDS:
                key, arrival = (*state, word)[-order:], (log_prob + math.log(row[word]), [*path, word])
                following[key] = max(following.get(key, arrival), arrival)
        column = following
    return max(endings)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_on_a_markov_table_it_equals_viterbi(order):
    # A slot for each state, and one for each ending, is far fewer than the 3^11 prefixes.
    limit = 12
    width = len(WORDS) ** order + limit * len(WORDS) ** (order - 1)
    for seed, penalty in itertools.product(range(4), (0, 1)):
        rows = markov_rows(order, seed)
        table = Table(rows, order)
        scoring = Scoring.create([limit], penalty)
        [[best]] = recombining_search(table, table.source, scoring, width, order).hypotheses()
        score, _ = viterbi(rows, order, limit, penalty)
        assert best.score == pytest.approx(score, abs=1e-5)
        # Paths that take the same cycles in another order tie, so the path is checked by its own score.
        path = [*table.decode(best.tokens).split(), END]
        own = sum(math.log(rows[" ".join(path[:n][-order:])][word]) for n, word in enumerate(path))
        assert own / len(path) ** penalty == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize("first", [0.5, 0.55], ids=["tie", "no tie"])
def test_it_frees_the_slot_that_the_plain_beam_wastes_on_a_rival(first):
    rows = {
        "": {"a": first, "b": 1 - first},
        "a": {"x": 0.6, "y": 0.4},
        "b": {"x": 0.6, "z": 0.4},
        "x": {"p": 0.5, "q": 0.5},
    }
    table, scoring = Table(rows, order=1), Scoring.create([6])
    [[plain]] = beam_search(table, table.source, scoring, 2).hypotheses()
    [[recombined]] = recombining_search(table, table.source, scoring, 2, 1).hypotheses()
    assert math.exp(plain.log_prob) == pytest.approx(first * 0.6 * 0.5)
    assert math.exp(recombined.log_prob) == pytest.approx(first * 0.4)
