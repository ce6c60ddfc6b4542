"""Required and banned phrases on tables of probabilities, against brute force on the outputs' text."""

import itertools
import math
import random
import re

import pytest
import torch

from seq2lab.data.tokenizer import UNK
from seq2lab.search.allocation import allocated_beam, search_with_phrases
from seq2lab.search.beam import beam_search
from seq2lab.search.options import Options
from seq2lab.search.phrases import Phrases, Speller
from seq2lab.search.scoring import Scoring
from seq2lab.search.table import END, Table
from seq2lab.search.trace import trace_beam

# "_" is a space, and "<" and ">" are the two bytes of é.
PIECES = ["_ab", "_a", "b", "a", "_", "_b", "b.", ".", "„", "猫", "<", ">", "é", "_1", "1"]
PHRASES = ["a", "ab", "b", "a b", "a a", "b a", "ab.", "„a", "猫", "猫b", "é", "aé", "1", "a 1"]


def spelling(piece):
    return piece.encode().replace(b"_", b" ").replace(b"<", b"\xc3").replace(b">", b"\xa9")


def speller_of(table):
    spellings = [b""] * 4 + [spelling(piece) for piece in table.words[4:]]

    def longest_first(text):
        if not text:
            return []
        token = max(
            (t for t, each in enumerate(spellings) if each and text.startswith(each)),
            key=lambda t: len(spellings[t]),
            default=None,
        )
        return [token, *longest_first(text[len(spellings[token]) :])] if token else [UNK]

    return Speller(spellings, lambda texts: [longest_first(f" {text}".encode()) for text in texts])


def random_rows(dice, pieces):
    rows = {}
    for before in ["", *pieces]:
        weights = {word: dice.random() ** 4 + 1e-3 for word in [*pieces, END]}
        rows[before] = {word: weight / sum(weights.values()) for word, weight in weights.items()}
    return rows


def text_of(pieces):
    return b"".join(map(spelling, pieces)).decode(errors="replace")


def meets(text, phrases):
    def has(phrase, whole):
        before = "(?<![ab1é])" if phrase[0] in "ab1é" else ""
        after = "(?![ab1é])" if whole and phrase[-1] in "ab1é" else ""
        return re.search(before + re.escape(phrase) + after, re.sub(" +", " ", text))

    required, banned = phrases
    return all(has(each, each[-1] == "1") for each in required) and not any(
        has(each, True) for each in banned
    )


def search(table, phrases, beam_size, limit, length_penalty=0.0, n_best=1, **rules):
    scoring = Scoring.create([limit] * len(phrases), length_penalty, **rules)
    options = Options(beam_size, length_penalty, n_best=n_best)
    source = table.source.expand(len(phrases), 1)
    return search_with_phrases(table, source, scoring, speller_of(table), phrases, options)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_finds_what_brute_force_does(seed):
    dice, pieces, penalty = random.Random(seed), [each for each in PIECES if each not in "<>"], seed % 2
    table = Table(rows := random_rows(dice, pieces), order=1)
    scores = {}
    for path in (path for length in range(4) for path in itertools.product(pieces, repeat=length)):
        log_prob = sum(math.log(rows[a][b]) for a, b in itertools.pairwise(["", *path, END]))
        scores[path] = log_prob / (len(path) + 1) ** penalty
    ranked = sorted(scores, key=scores.get, reverse=True)
    asked = [Phrases(*(tuple(dice.sample(PHRASES, dice.randrange(3))) for _ in "rb")) for _ in range(5)]

    automaton = speller_of(table).automaton(asked, torch.device("cpu"))
    scoring = Scoring.create([4] * 5, penalty)
    found = allocated_beam(table, table.source.expand(5, 1), scoring, automaton, 2400, 2, breadth=17)
    for phrases, hypotheses in zip(asked, found.hypotheses(), strict=True):
        best = list(itertools.islice((path for path in ranked if meets(text_of(path), phrases)), 2))
        assert [each.score for each in hypotheses] == pytest.approx([scores[path] for path in best], abs=1e-4)
        assert all(meets(text_of(table.decode(each.tokens).split()), phrases) for each in hypotheses)


@pytest.mark.parametrize("beam_size", [1, 2, 5])
def test_a_narrow_beam_meets_the_phrases_whatever_else_is_in_the_batch(beam_size):
    dice = random.Random(beam_size)
    table = Table(random_rows(dice, PIECES), order=1)
    drawn = (Phrases(tuple(dice.sample(PHRASES, 3)), tuple(dice.sample(PHRASES, 2))) for _ in range(60))
    asked = [each for each in drawn if meets(" , ".join(each.required), each)]
    found = search(table, asked, beam_size, 16)
    assert len(asked) > 10 and found[-1:] == search(table, asked[-1:], beam_size, 16)
    for phrases, [best] in zip(asked, found, strict=True):
        text = text_of(table.decode(best.tokens).split())
        assert meets(text, phrases._replace(required=())) and all(
            each in re.sub(" +", " ", text) for each in phrases.required
        )


def best_text(rows, required=(), banned=(), beam_size=2, limit=8):
    table = Table(rows, order=1)
    [[best]] = search(table, [Phrases(required, banned)], beam_size, limit)
    return text_of(table.decode(best.tokens).split()).strip()


def test_a_ban_holds_in_any_tokens_and_spares_a_longer_word():
    rows = {
        "": {"_café": 0.5, "_caf": 0.4, "_bar": 0.1},
        "_café": {END: 0.7, "s": 0.3},
        "_caf": {"é": 0.5, "<": 0.5},
        "<": {">": 1.0},
    }
    assert best_text(rows, banned=("café",)) == "cafés"
    assert best_text(rows, banned=("café", "cafés"), beam_size=4) == "bar"


def test_a_term_in_other_tokens_or_at_the_start_of_a_compound_is_not_written_again():
    rows = {"": {"„": 0.9, "_Handel": 0.1}, "„": {"Han": 1.0}, "Han": {"dels": 1.0}, "dels": {"weg": 1.0}}
    assert best_text(rows, required=("Handel",)) == "„Handelsweg"


def test_what_cannot_be_met_is_given_up_and_the_rest_is_kept():
    rows = random_rows(random.Random(0), ["_a", "_b", "_c"])
    assert best_text(rows, required=("a b a b", "c"), banned=("a",), limit=2) == "c"


def test_the_banks_keep_an_unlikely_term_that_a_plain_beam_loses():
    rows = {"": {"_a": 0.4, "_b": 0.3, "_c": 0.29, "_term": 0.01}, "_term": {"s": 0.9, END: 0.1}}
    table, scoring = Table(rows, order=1), Scoring.create([5])
    automaton = speller_of(table).automaton([Phrases(("terms",))], torch.device("cpu"))
    steps, result = trace_beam(table, table.source, scoring, 3, phrases=automaton)
    kept = [(table.words[each.token], round(each.bank, 1)) for each in steps[0] if each.fate == "kept"]
    assert kept == [("_term", 0.7), ("_a", 0), ("_b", 0)]
    assert table.decode(result.tokens) == "_term s" and result.log_prob == pytest.approx(math.log(0.009))
    [plain] = beam_search(table, table.source, scoring, 3, 3).hypotheses()
    assert [table.decode(each.tokens) for each in plain] == ["_a", "_b", "_c"]


def test_a_term_to_which_a_sparse_model_gives_no_probability_is_written():
    assert best_text({"": {"_a": 1.0}, "_b": {END: 1.0}}, required=("b",)).endswith("b")


def test_the_length_penalty_does_not_pad_a_sentence_to_append_a_term():
    rows = {"": {"_a": 0.999, "_term": 0.001}, "_term": {"_a": 1.0}, "_a": {END: 0.7, "_pad": 0.3}}
    table = Table(rows | {"_pad": {"_pad": 0.999, "_term": 0.001}}, order=1)
    [[best]] = search(table, [Phrases(("term",))], 3, 30, length_penalty=1.0)
    assert "_term" in table.decode(best.tokens) and len(best.tokens) < 8  # 29 tokens would score best
