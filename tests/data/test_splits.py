import random
from itertools import product

import pytest

from seq2lab.data.corpora import Files
from seq2lab.data.lines import MAX_SENTENCE_CHARS
from seq2lab.data.splits import split
from seq2lab.errors import UserError


def numbered(start, stop):
    return [(f"sentence {number}", f"phrase {number}") for number in range(start, stop)]


def texts(pairs):
    return [pair[:2] for pair in pairs]


@pytest.fixture
def divide(tmp_path):
    def divide(train, valid=None, test=None, **settings):
        for name, pairs in {"train": train, "valid": valid, "test": test}.items():
            if pairs is not None:
                settings[name] = str(tmp_path / name)
                for side, language in enumerate(("en", "fr")):
                    content = "".join(pair[side] + "\n" for pair in pairs)
                    (tmp_path / f"{name}.{language}").write_bytes(content.encode())
        return split(Files(source_lang="en", target_lang="fr", **settings), tmp_path / "spool")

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
    assert not numbers(train) & (numbers(splits.valid) | numbers(splits.test))
    assert not numbers(splits.valid) & numbers(splits.test)
    assert [len(numbers(getattr(splits, name))) for name in splits.held_out] == [20] * (2 - len(given))
    assert splits.dropped["blank"] == 2
    assert len(train) == splits.train_size == 602 - 20 * len(splits.held_out) - sum(splits.dropped.values())


def test_the_split_follows_its_seed_and_not_the_order_of_the_file(divide):
    pairs = [(source, f"{target} {way}") for (source, target), way in product(numbered(0, 400), "ab")]
    test = texts(divide(pairs).test)
    assert len(test) == 20
    assert texts(divide(pairs[::-1]).test) == test
    assert texts(divide(pairs, split_seed=1).test) != test
    assert {target[-1] for _, target in test} == {"a", "b"}


def test_held_out_sets_are_raw_and_hold_pairs_too_long_to_train_on(divide):
    long = [(f"long {n}" + " word" * 20, f" longue  {n}" + " mot" * 20) for n in range(500)]
    splits = divide(numbered(0, 500) + long, max_length=10, held_out_size=100)
    held_long = set(texts(splits.test + splits.valid)) & set(long)
    assert 70 < len(held_long) < 130
    assert splits.dropped == {"too long": 500 - len(held_long)}


def test_held_out_sets_are_sized_to_the_corpus(divide):
    for pairs, size in [(3, 1), (5, 1), (1000, 50), (21_000, 1000)]:
        splits = divide(numbered(0, pairs))
        assert (len(splits.valid), len(splits.test), splits.train_size) == (size, size, pairs - 2 * size)


def test_given_sets_lose_nothing_and_training_loses_its_leaks(divide):
    valid = [
        ("Sentence 1!", " e\u0301  a "),
        ("", "vide"),
        ("word " * 500, "mot"),
        ("same", "a"),
        ("same", "a"),
    ]
    splits = divide(numbered(0, 10), valid, numbered(9, 12))
    assert texts(splits.valid) == valid
    assert list(splits.train()) == numbered(0, 1) + numbered(2, 9)
    assert list(splits.dropped.values()) == [2]


def test_testing_on_all_the_training_data_is_allowed_and_counted(divide):
    splits = divide(numbered(0, 5), numbered(0, 5), numbered(0, 5))
    assert (splits.train_size, splits.overlap, splits.dropped) == (5, 5, {})


def test_a_line_break_in_a_cell_becomes_a_space(tmp_path):
    table = tmp_path / "table.csv"
    table.write_bytes(b"en,fr\n" + b"".join(b'"one\n%d","un\r\n%d"\n' % (n, n) for n in range(5)))
    corpus = Files(source_lang="en", target_lang="fr", train=str(table), valid=str(table), test=str(table))
    assert texts(split(corpus, tmp_path / "spool").test) == [(f"one {n}", f"un {n}") for n in range(5)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": []}, "train has no sentence pairs"),
        ({"train": numbered(0, 2)}, "Add more pairs, or give data.valid and data.test"),
        ({"train": numbered(0, 20), "held_out_size": 10}, "Lower data.held_out_size"),
        ({"train": numbered(0, 20), "max_length": 1}, "20 too long.*data.max_length"),
        ({"train": numbered(0, 20), "valid": []}, "valid has no sentence pairs"),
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
