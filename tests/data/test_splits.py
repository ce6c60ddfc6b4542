import random
from itertools import product

import pytest

from seq2lab.data.corpora import Files
from seq2lab.data.lines import MAX_SENTENCE_CHARS
from seq2lab.data.overlap import LEAKS, NO_HASHES
from seq2lab.data.splits import split
from seq2lab.errors import UserError

BY_SOURCE, BY_TARGET = LEAKS


def numbered(start, stop):
    return [(f"sentence {number}", f"phrase {number}") for number in range(start, stop)]


def texts(pairs):
    return [pair[:2] for pair in pairs]


@pytest.fixture
def divide(tmp_path):
    def divide(train, valid=None, test=None, earlier=NO_HASHES, **settings):
        for name, pairs in {"train": train, "valid": valid, "test": test}.items():
            if pairs is not None:
                settings[name] = str(tmp_path / name)
                for side, language in enumerate(("en", "fr")):
                    content = "".join(pair[side] + "\n" for pair in pairs)
                    (tmp_path / f"{name}.{language}").write_bytes(content.encode())
        return split(Files(source_lang="en", target_lang="fr", **settings), tmp_path, earlier)[0]

    return divide


@pytest.mark.parametrize("seed", range(8))
def test_no_source_is_in_two_splits_and_every_pair_is_accounted_for(divide, seed):
    rng = random.Random(seed)
    forms = ["sentence {}", "Sentence {}.", "SENTENCE  {} !", "« sentence\u00a0{} »"]

    def draw(count):
        return [(rng.choice(forms).format(rng.randrange(150)), f"phrase {n}") for n in range(count)]

    def numbers(pairs):
        return {"".join(filter(str.isdigit, pair[0])) for pair in pairs}

    given = {["valid", "test"][seed % 2]: draw(40)} if seed < 4 else {}
    splits = divide([*draw(600), ("", "seul"), ("alone", "")], **given, split_seed=seed, held_out_size=20)
    train = list(splits.train())
    assert not numbers(train) & (numbers(splits.sets["valid"]) | numbers(splits.sets["test"]))
    assert not numbers(splits.sets["valid"]) & numbers(splits.sets["test"])
    assert [len(numbers(splits.sets[name])) for name in splits.held_out] == [20] * (2 - len(given))
    assert splits.dropped["blank"] == 2
    assert (
        len(train)
        == splits.train_size
        == 602 - sum(len(splits.sets[name]) for name in splits.held_out) - sum(splits.dropped.values())
    )


@pytest.mark.parametrize("seed", range(6))
def test_no_sentence_of_either_side_is_in_two_splits_and_nothing_else_is_dropped(divide, seed):
    """The pairs link 900 sentences at random, in both directions, so nearly all are in one linked group."""
    rng = random.Random(seed)

    def draw(count):
        forms = ["sentence {}", "Sentence {}.", "« SENTENCE  {} »"]
        return [tuple(rng.choice(forms).format(n) for n in rng.sample(range(900), 2)) for _ in range(count)]

    def numbers(pairs):
        return {"".join(filter(str.isdigit, side)) for pair in pairs for side in pair[:2]}

    pairs, given = draw(1000), {"valid": draw(20)} if seed % 2 else {}
    splits = divide(pairs, **given, split_seed=seed, held_out_size=20)
    assert [len({pair.source for pair in splits.sets[name]}) for name in splits.held_out] == [20] * (
        2 - len(given)
    )
    assert not numbers(splits.sets["valid"]) & numbers(splits.sets["test"])
    held_out = numbers(splits.sets["valid"] + splits.sets["test"])
    assert list(splits.train()) == [
        tuple(" ".join(side.split()) for side in pair) for pair in pairs if not numbers([pair]) & held_out
    ]
    assert (
        splits.train_size
        + sum(splits.dropped.values())
        + sum(len(splits.sets[name]) for name in splits.held_out)
        == 1000
    )


def test_sources_that_share_a_target_are_drawn_as_often_as_others(divide):
    sharing = [(f"wording {n}", f"sens {n // 4}") for n in range(2000)]
    test = divide(numbered(0, 2000) + sharing, held_out_size=300).sets["test"]
    assert 120 < len(set(texts(test)) & set(sharing)) < 180


@pytest.mark.parametrize(
    "pairs",
    [
        [(f"review {n}", f"class {n % 3}") for n in range(20)],
        [(f"request {n}", f"intent {n % 40}") for n in range(600)],
        [(f"a clue {n}", f"answer{n // 2}") for n in range(400)],
        [(f"word{n}", f"S AW N D {n // 2}") for n in range(400)],
        [(f"question {n}", f"answer {n}" if n % 2 else "no answer") for n in range(400)],
    ],
    ids=["few labels", "many labels", "words as targets", "homophones", "one label among sentences"],
)
def test_targets_that_are_shared_by_nature_do_not_count(divide, pairs):
    splits = divide(pairs)
    assert splits.dropped == {}
    assert {pair.target for pair in splits.sets["test"]} & {target for _, target in splits.train()}
    assert splits.rule.describe()


@pytest.mark.parametrize("spell", [str, " ".join], ids=["whole", "spelt"])
def test_words_overlap_only_if_equal_or_reversed(divide, spell):
    def words(text):
        return [tuple(map(spell, pair.split(":"))) for pair in text.split()]

    splits = divide(words("ACT'S:a Acts:b ACTS:c AXE:d hot:cold up:down"), words("ACTS:d"), words("cold:hot"))
    assert list(splits.train()) == words("ACT'S:a Acts:b AXE:d up:down")


def test_overlap_with_given_sets_can_be_kept_but_not_with_drawn_ones(divide):
    train, test = numbered(0, 40), [("sentence 1", "autre"), ("other", "Phrase 2."), ("phrase 3", "x")]
    assert divide(train, numbered(50, 52), test).dropped == {BY_SOURCE: 1, BY_TARGET: 2}
    assert divide(train, numbered(50, 52), test, overlap_by="source").dropped == {BY_SOURCE: 1}
    kept = divide(train, numbered(50, 52), test, drop_overlap=False)
    assert (list(kept.train()), kept.overlap) == (train, {BY_SOURCE: 1, BY_TARGET: 2})
    drawn = divide(train * 2, test=test, drop_overlap=False)
    assert not set(texts(drawn.sets["valid"])) & set(drawn.train())


def test_targets_that_stay_under_the_rule_by_source_are_counted(divide):
    train = [(f"wording {n}", f"le sens {n // 2}") for n in range(200)]
    splits = divide(train, test=[("other", "Le sens 7.")], overlap_by="source", held_out_size=10)
    held_out = {"le sens 7", *(pair.target for pair in splits.sets["valid"])}
    shared = sum(target in held_out for _, target in splits.train())
    assert (splits.train_size, splits.dropped, splits.overlap) == (190, {}, {BY_TARGET: shared})
    assert shared > 2


@pytest.mark.parametrize("form", ["it`s room 1", "It´s room 1.", "itʼs room 1", "ｉｔ＇ｓ ＲＯＯＭ １"])
def test_typed_apostrophes_and_full_width_letters_hide_no_overlap(divide, form):
    sets = [(form, "la salle"), *numbered(0, 9)], numbered(50, 52), [("It's room 1.", "une chambre")]
    assert divide(*sets).dropped == {BY_SOURCE: 1}
    earlier_rule = divide(*sets, overlap_by="source")
    assert (earlier_rule.dropped, earlier_rule.overlap) == ({}, {BY_SOURCE: 1})


def test_what_an_earlier_model_saw_is_not_drawn_and_is_counted_in_given_sets(divide):
    earlier = divide(numbered(0, 100), numbered(900, 901), numbered(901, 902)).trained_on
    reworded = [(f"reworded {n}", f"Phrase {n}!") for n in range(100)]
    splits = divide([*numbered(0, 106), *reworded], earlier=earlier)
    assert sorted(texts(splits.sets["valid"] + splits.sets["test"])) == numbered(100, 106)
    assert divide(numbered(0, 200), test=numbered(98, 103), earlier=earlier).seen_earlier == {
        "test": 2,
        "valid": 0,
    }
    with pytest.raises(UserError, match="init_from has trained on too much"):
        divide(numbered(0, 100), earlier=earlier)


def test_default_filters_that_drop_over_a_fifth_stop_and_name_limits_that_work(divide):
    articles = [(f"article {n}" + " word" * 118, f"a short summary {n}") for n in range(21)]
    given = {"valid": numbered(100, 101), "test": numbered(101, 102)}
    assert divide(numbered(0, 80) + articles[1:], **given).dropped == {"too long": 20}
    pairs = numbered(0, 80) + articles
    with pytest.raises(UserError, match=r"21 of 101 .* data\.max_length=120 data\.max_ratio=25 keeps"):
        divide(pairs, **given)
    with pytest.raises(UserError, match=r"yourself: data\.max_ratio=25 keeps"):
        divide(pairs, **given, max_length=120)
    assert divide(pairs, **given, max_length=120, max_ratio=25).dropped == {}
    assert divide(pairs, **given, max_length=100).dropped == {"too long": 21}


def test_lines_of_metadata_are_neither_trained_on_nor_drawn(divide):
    tags = ["<url>http://a.example/1</url>", "<talkid>1</talkid>", '<reviewer href=""></reviewer>', "<P>"]
    tags += ["<date>2010</date>", '<?xml version="1.0"?>', '<text id="a">']
    text = [("<b>Save</b>", "<b>Enregistrer</b>"), ("<title> names a page", "<title> nomme"), *numbered(0, 2)]
    pairs = [(tag, tag) for tag in tags] + text
    splits = divide(pairs)
    assert splits.dropped == {"markup": 7}
    assert sorted([*splits.train(), *texts(splits.sets["valid"] + splits.sets["test"])]) == sorted(text)
    assert divide(pairs, drop_markup=False).dropped == {}


def test_the_split_follows_its_seed_and_not_the_order_of_the_file(divide):
    pairs = [(source, f"{target} {way}") for (source, target), way in product(numbered(0, 400), "ab")]
    test, single = (
        texts(divide(pairs).sets["test"]),
        texts(divide(pairs, group_references=False).sets["test"]),
    )
    assert (len(test), test[::2]) == (40, single)
    assert texts(divide(pairs[::-1]).sets["test"]) == test
    assert texts(divide(pairs, split_seed=1).sets["test"]) != test
    assert {target[-1] for _, target in single} == {"a", "b"}


def test_held_out_sets_are_raw_and_hold_pairs_too_long_to_train_on(divide):
    long = [(f"long {n}" + " word" * 20, f" longue  {n}" + " mot" * 20) for n in range(500)]
    splits = divide(numbered(0, 500) + long, max_length=10, held_out_size=100)
    held_long = set(texts(splits.sets["test"] + splits.sets["valid"])) & set(long)
    assert 70 < len(held_long) < 130
    assert splits.dropped == {"too long": 500 - len(held_long)}


def test_held_out_sets_are_sized_to_the_corpus(divide):
    for pairs, size in [(3, 1), (5, 1), (1000, 50), (21_000, 1000)]:
        splits = divide(numbered(0, pairs))
        assert (len(splits.sets["valid"]), len(splits.sets["test"]), splits.train_size) == (
            size,
            size,
            pairs - 2 * size,
        )


def test_given_sets_lose_nothing_and_training_loses_its_leaks(divide):
    valid = [
        ("Sentence 1!", " e\u0301  a "),
        ("", "vide"),
        ("word " * 500, "mot"),
        ("same", "a"),
        ("same", "a"),
    ]
    splits = divide(numbered(0, 10), valid, numbered(9, 12))
    assert texts(splits.sets["valid"]) == valid
    assert list(splits.train()) == numbered(0, 1) + numbered(2, 9)
    assert list(splits.dropped.values()) == [2]


def test_testing_on_all_the_training_data_is_allowed_and_counted(divide):
    splits = divide(numbered(0, 5), numbered(0, 5), numbered(0, 5))
    assert (splits.train_size, splits.overlap, splits.dropped) == (5, {BY_SOURCE: 5}, {})


def test_a_line_break_in_a_cell_becomes_a_space(tmp_path):
    table = tmp_path / "table.csv"
    table.write_bytes(b"en,fr\n" + b"".join(b'"one\n%d","un\r\n%d"\n' % (n, n) for n in range(5)))
    corpus = Files(source_lang="en", target_lang="fr", train=str(table), valid=str(table), test=str(table))
    assert texts(split(corpus, tmp_path)[0].sets["test"]) == [(f"one {n}", f"un {n}") for n in range(5)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": []}, r"train\.en has no sentence pairs"),
        ({"train": numbered(0, 2)}, "Add more pairs, or give data.valid and data.test"),
        ({"train": numbered(0, 20), "held_out_size": 10}, "Lower data.held_out_size"),
        ({"train": numbered(0, 20), "max_length": 1}, "20 too long.*data.max_length"),
        ({"train": numbered(0, 20), "valid": []}, r"valid\.en has no sentence pairs"),
        ({"train": numbered(0, 20), "valid": [("alone", ""), ("", "seul")]}, r"valid\.en has no pair"),
        (
            {"train": numbered(0, 20), "test": [("a", "b"), ("c" * (MAX_SENTENCE_CHARS + 1), "d")]},
            r"test\.en, line 2",
        ),
    ],
)
def test_a_corpus_that_cannot_be_split_gets_a_message(divide, settings, message):
    with pytest.raises(UserError, match=message):
        divide(**settings)


def test_the_held_out_rows_that_training_has_seen_are_named(divide):
    train, test = numbered(0, 30), [*numbered(40, 42), ("Sentence 3!", "autre"), ("other", "phrase 4")]
    sets = {"valid": numbered(50, 52), "test": test}
    assert divide(train, **sets).seen == {"valid": [], "test": []}
    assert divide(train, **sets, drop_overlap=False).seen["test"] == [2, 3]
    assert divide(train, **sets, drop_overlap=False, overlap_by="source").seen["test"] == [2]
    earlier = divide(numbered(41, 50), sets["valid"], numbered(60, 62)).trained_on
    assert divide(train, **sets, earlier=earlier).seen["test"] == [1]


def test_a_drawn_set_of_sentences_is_grouped_and_a_given_one_is_not(divide):
    train = [(source, target + ending) for source, target in numbered(0, 60) for ending in ("", " bis")]
    test = [("again", "encore"), ("again", "de nouveau")]
    splits = divide(train, test=test, group_references="auto")
    assert splits.grouped == ["valid"] and len(splits.sets["valid"]) == 6
    assert divide(train, test=test, group_references=True).grouped == ["test", "valid"]
