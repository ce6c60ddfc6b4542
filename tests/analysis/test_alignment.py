import random
import tracemalloc

import numpy as np
import pytest

from seq2lab.analysis.alignment import peak_words
from seq2lab.analysis.link_scores import score_links
from seq2lab.data.languages import length
from seq2lab.data.links import Links, Side, parse_links, read_side, split_words
from seq2lab.data.vocabulary import learn_tokenizer
from seq2lab.errors import UserError

TEXTS = ["le chat dort ici\u00a0?", "le chien mange", "un chat mange ici\u00a0?", "我喜欢猫", "我喜欢狗"] * 3


@pytest.fixture(scope="module", params=["unigram", "bpe", "char", "word"])
def tokenizer(request):
    return learn_tokenizer(TEXTS, request.param, None, len(TEXTS))


def parse(*lines, base=None, sizes=None):
    return parse_links(lines, name="gold", base=base, option="--gold-base", sizes=sizes)


def test_words_are_those_of_str_split():
    assert split_words(" vas-tu\u00a0?\u202f!  oui\t") == ["vas-tu", "?", "!", "oui"]
    assert split_words("我喜欢 猫") == ["我喜欢", "猫"]


def test_unspaced_scripts_split_into_characters_with_their_marks():
    assert split_words("我用GPU，ノート ที่", by_character=True) == ["我", "用", "GPU，", "ノ", "ー", "ト", "ที่"]


@pytest.mark.parametrize("text", ["我用GPU，ノート", "བོད་སྐད", "好ＡＢＣ👋👋", "กินข้าว"])
def test_links_count_the_same_words_as_lengths(text):
    assert len(split_words(text, by_character=True)) == length(text)


@pytest.mark.parametrize("by_character", [False, True])
def test_the_tokens_of_a_word_spell_it(tokenizer, by_character):
    dice = random.Random(0)
    parts = [
        "le",
        "chat",
        "ici\u00a0?",
        "zèbre",
        "👋",
        "我喜欢",
        "龘",
        "<unk>",
        "\u2581",
        "e\u0301",
        " ",
        " ",
        "\u202f",
    ]
    for _ in range(200):
        side = read_side("".join(dice.choices(parts, k=dice.randint(0, 8))), tokenizer, by_character)
        assert len(side.owners) == len(side.tokens)
        assert all(side.owners)
        in_order = [word for owners in side.owners for word in owners]
        assert in_order == sorted(in_order)
        for place, word in enumerate(side.words):
            own = [token for token, owners in zip(side.tokens, side.owners, strict=True) if place in owners]
            [spelt] = tokenizer.decode([own])
            assert word in spelt or spelt == "<unk>"


def test_a_space_token_belongs_to_the_next_word():
    characters = learn_tokenizer(TEXTS, "char", None, len(TEXTS))
    assert read_side("le\u00a0é", characters).owners == [[0], [0], [0], [1], [1], [1]]


def test_only_the_words_that_are_read_of_a_document_take_memory():
    tokenizer = learn_tokenizer(TEXTS, "word", None, len(TEXTS))
    source, target = read_side("le chat " * 20_000, tokenizer, max_tokens=400), read_side("chat", tokenizer)
    weights = np.eye(401, dtype=np.float32)[[399, 400]]
    tracemalloc.start()
    links, peak = peak_words(weights[None], source, target).tolist(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert links == [[399]]
    assert peak < 2_000_000  # a column for every word would take 64 MB


def test_a_source_word_sums_its_pieces_and_the_end_token_means_no_link():
    source = Side([4, 5, 6], ["a", "bc"], [[0], [1], [1]])
    target = Side([4, 5, 6, 7], ["x", "yz", "w"], [[0], [1], [1], [2]])
    weights = [
        [0.4, 0.3, 0.3, 0.0],  # no piece of "bc" is the peak, but the word is
        [0.4, 0.6, 0.0, 0.0],  # outweighed by the word's second piece
        [0.9, 0.0, 0.1, 0.0],
        [0.3, 0.1, 0.1, 0.5],
        [1.0, 0.0, 0.0, 0.0],  # the target's end token
    ]
    assert peak_words(np.array([weights], np.float32), source, target).tolist() == [[1, 0, -1]]


def test_scores_follow_och_and_ney():
    gold = parse("0-0 1-1 2p1 2?2", "0-1")
    scores = score_links([[(0, 0), (2, 1), (1, 0)], [(1, 1)]], gold)
    # 4 links found: 1 of the 3 sure ones, 1 more that is possible
    assert scores == pytest.approx((2 / 4, 1 / 3, 1 - (1 + 2) / (4 + 3)))


def test_no_links_score_nothing_and_gold_needs_a_sure_link():
    assert score_links([[]], parse("0-0")) == (0, 0, 1)
    with pytest.raises(UserError, match="no sure link"):
        score_links([[(0, 0)]], parse("0p0"))


def test_the_base_comes_from_evidence_or_the_option():
    expected = [Links(frozenset({(0, 1)}), frozenset({(0, 1), (1, 0)}))]
    assert parse("0-1 1p0") == expected
    assert parse("1-2 2p1", sizes=[(2, 3)]) == expected
    assert parse("1-2\t2P1 ", base=1) == expected


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("1-2 2-1", {}, "--gold-base 1"),
        ("1-2 2-1", {"sizes": [(3, 3)]}, "--gold-base 1"),
        ("0-1 2-1", {"sizes": [(2, 2)]}, "the source has 2 words"),
        ("0-1", {"base": 1}, "index 0"),
        ("1-2", {"base": 0, "sizes": [(2, 2)]}, "links words 1 and 2"),
        ("0-0 1:1", {}, "line 1 has '1:1'"),
        ("0-0 1-" + "9" * 5000, {}, "no link"),
    ],
    ids=range(7),
)
def test_doubtful_links_are_refused(line, options, message):
    with pytest.raises(UserError, match=message):
        parse(line, **options)
