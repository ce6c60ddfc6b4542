import random

import pytest

from search_cases import (
    NOTHING,
    VOCAB,
    WORDS,
    assert_same,
    list_all,
    log_probs_of,
    random_model,
    recombining_search,
)
from seq2lab.search.beam import beam_search
from seq2lab.search.exact import exact_search
from seq2lab.search.sampling import sample
from seq2lab.search.scoring import IMPOSSIBLE, Scoring
from tiny import sentences


def every_search(model, source, scoring):
    """For each sentence, the results of all the searches in one list."""
    results = [
        beam_search(model, source, scoring, 1).hypotheses(),
        beam_search(model, source, scoring, 3, 3).hypotheses(),
        recombining_search(model, source, scoring, 3, 1).hypotheses(),
        [[best] for best in exact_search(model, source, scoring, [NOTHING] * len(source), 1000)],
        sample(model, source, scoring, 5, temperature=3),
    ]
    assert all(found for result in results for found in result)
    return [[each for found in row for each in found] for row in zip(*results, strict=True)]


def repeats(tokens, n):
    ngrams = [tuple(tokens[start : start + n]) for start in range(len(tokens) - n + 1)]
    return len(set(ngrams)) < len(ngrams)


@pytest.mark.parametrize("seed", range(12))
def test_every_search_obeys_them_and_exact_search_finds_the_best_that_does(seed):
    dice = random.Random(seed)
    model, source, limits = random_model(seed), sentences([2, 4], VOCAB, seed), [5, 6]
    least, n, penalty = dice.randint(0, 3), seed % 4, dice.choice([0, 2])
    prefixes = [dice.sample(WORDS, dice.randint(0, 2)) for _ in limits]
    scoring = Scoring.create(limits, penalty, min_length=least, no_repeat_ngram=n, prefixes=prefixes)
    optima = exact_search(model, source, scoring, [NOTHING] * 2, 1000)
    for row, found in enumerate(every_search(model, source, scoring)):

        def allowed(tokens, prefix=prefixes[row]):
            return tokens[: len(prefix)] == prefix and len(tokens) >= least and not (n and repeats(tokens, n))

        assert all(allowed(each.tokens) and len(each.tokens) < limits[row] for each in found)
        forced = log_probs_of(model, source[row], [each.tokens for each in found])
        assert [each.log_prob for each in found] == pytest.approx(forced, abs=1e-4)
        assert_same([optima[row]], list_all(model, source[row], limits[row], penalty, allowed)[:1])


@pytest.mark.parametrize(
    ("limit", "constraints", "holds"),
    [
        (3, {"min_length": 9}, lambda tokens: len(tokens) == 2),
        (9, {"min_length": 7, "no_repeat_ngram": 1}, lambda tokens: sorted(tokens) == sorted(WORDS)),
        (2, {"prefixes": [[4, 5, 4]], "min_length": 5}, lambda tokens: tokens == [4, 5, 4]),
        (
            9,
            {"prefixes": [[4, 4]], "no_repeat_ngram": 1},
            lambda t: t[:2] == [4, 4] and not repeats(t[1:], 1),
        ),
    ],
    ids=["limit over minimum", "blocking over minimum", "prefix over limit", "prefix over blocking"],
)
def test_a_conflict_still_leaves_a_translation(limit, constraints, holds):
    [found] = every_search(random_model(0), sentences([3], VOCAB), Scoring.create([limit], **constraints))
    assert all(holds(each.tokens) and each.score > 2 * IMPOSSIBLE for each in found)
