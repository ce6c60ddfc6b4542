"""The samplers against SentencePiece's own cuts and against probabilities worked out in full."""

import math
from collections import Counter
from functools import cache
from random import Random

import pytest
from sentencepiece import SentencePieceProcessor

from seq2lab.data.datasets.catalogue import Phrasebook
from seq2lab.data.prepare import prepare
from seq2lab.data.sampling import new_sampler
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.data.vocabulary import learn_tokenizer
from seq2lab.errors import UserError

CORPUS = Phrasebook(train_size=200, held_out_size=2)
TEXTS = [pair.target for pair in CORPUS.read()["train"]]
ODD = [
    "",
    "Un 猫猫 voit🙂les  chats\u00a0!",
    "a\u2581b <s> <0x41> <unk>",
    "lesleslesleslesles" * 40,
    "ssss llll",
]
DRAWS = 4000


@cache
def tokenizer(kind):
    return learn_tokenizer(TEXTS, kind, 450, len(TEXTS))


def frequencies(kind, sampling, text):
    sampler, random, [tokens] = (
        new_sampler(tokenizer(kind), sampling),
        Random(0),
        tokenizer(kind).encode([text]),
    )
    counts = Counter(tuple(sampler.sample(tokens, random)) for _ in range(DRAWS))
    return {cut: count / DRAWS for cut, count in counts.items()}


def assert_drawn_from(found, expected):
    assert found.keys() <= expected.keys()
    assert sum(probability > 0.02 for probability in expected.values()) > 3
    for cut, probability in expected.items():
        error = math.sqrt(probability * (1 - probability) / DRAWS)
        assert found.get(cut, 0) == pytest.approx(probability, abs=4 * error + 1 / DRAWS)


@pytest.mark.parametrize("kind", ["unigram", "bpe", "char", "word"])
def test_a_tokenizer_knows_its_kind(kind):
    assert tokenizer(kind).kind == kind


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_sampled_pieces_spell_the_same_text(kind):
    sampler, random, usual = new_sampler(tokenizer(kind), 0.3), Random(0), tokenizer(kind).encode(TEXTS + ODD)
    sampled = [sampler.sample(tokens, random) for tokens in usual]
    assert tokenizer(kind).decode(sampled) == TEXTS + ODD
    assert sum(map(len, sampled)) > sum(map(len, usual))


def test_bpe_that_drops_nothing_is_sentencepieces():
    sampler, usual = new_sampler(tokenizer("bpe"), 0.0), tokenizer("bpe").encode(TEXTS + ODD)
    assert [sampler.sample(tokens, Random(0)) for tokens in usual] == usual


def test_a_unigram_cut_is_drawn_by_its_probability_to_the_power_alpha():
    theirs = SentencePieceProcessor(model_proto=tokenizer("unigram").model)
    every = theirs.nbest_encode_as_ids("les chats", 500)
    assert len(every) < 500
    weights = {tuple(cut): math.exp(0.15 * sum(map(theirs.get_score, cut))) for cut in every}
    expected = {cut: weight / sum(weights.values()) for cut, weight in weights.items()}
    assert_drawn_from(frequencies("unigram", 0.15, "les chats"), expected)


def test_bpe_dropout_keeps_each_merge_by_chance_and_makes_the_best_that_is_left():
    theirs, expected = SentencePieceProcessor(model_proto=tokenizer("bpe").model), Counter()

    def unfold(parts, probability):
        """Every outcome of every turn, by listing which merges survive it."""
        merged = {
            place: theirs.piece_to_id("".join(parts[place : place + 2])) for place in range(len(parts) - 1)
        }
        possible = [place for place, token in merged.items() if token != theirs.unk_id()]
        for bits in range(2 ** len(possible)):
            kept = [place for number, place in enumerate(possible) if bits >> number & 1]
            chance = probability * 0.6 ** len(kept) * 0.4 ** (len(possible) - len(kept))
            if kept:
                best = min(kept, key=merged.get)  # ids are in the order of learning
                unfold([*parts[:best], parts[best] + parts[best + 1], *parts[best + 2 :]], chance)
            else:
                expected[tuple(map(theirs.piece_to_id, parts))] += chance

    unfold(list("\u2581chat"), 1.0)
    assert_drawn_from(frequencies("bpe", 0.4, "chat"), expected)


@pytest.mark.parametrize("kind", ["char", "word"])
def test_a_tokenizer_without_subwords_refuses_whether_chosen_or_inherited(kind):
    with pytest.raises(UserError, match="tokenizer=bpe or tokenizer=unigram"):
        TokenizerSettings(kind, sampling=0.1)
    with pytest.raises(UserError, match=f"a {kind} tokenizer"):
        prepare(CORPUS, TokenizerSettings("bpe", sampling=0.1), (tokenizer(kind), tokenizer(kind)))


def test_a_sampling_of_one_is_allowed_for_unigram_but_not_for_bpe():
    assert prepare(CORPUS, TokenizerSettings("unigram", sampling=1.0)).sampling == 1
    with pytest.raises(UserError, match="every merge"):
        TokenizerSettings("bpe", sampling=1.0)


def test_sampling_shares_the_cache_entry_of_the_usual_cut(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path))
    for sampling in (0.0, 0.1):
        assert prepare(CORPUS, TokenizerSettings("bpe", sampling=sampling)).sampling == sampling
    assert len(list(tmp_path.glob("corpora/*/summary.json"))) == 1
