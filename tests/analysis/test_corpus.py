import random

import numpy as np
import pytest

from seq2lab.analysis.corpus import LISTED, Survey, odd_lengths, shifts
from seq2lab.data.datasets.catalogue import Phrasebook
from seq2lab.data.overlap import Rule
from seq2lab.data.pairs import Pair


def survey(pairs):
    return Survey((Pair(*pair, line) for line, pair in enumerate(pairs, 1)), Phrasebook())


def lengths_of_translations(count):
    rng = np.random.default_rng(0)
    source = rng.integers(10, 200, count)
    return source, (1.2 * source + rng.normal(size=count) * np.sqrt(source)).astype(int)


def test_repeats_overlap_and_lengths_match_brute_force():
    rng = random.Random(0)
    pairs = [("a " * rng.randint(1, 40), rng.choice("bcd")) for _ in range(200)]
    summary = survey(pairs).summary()
    duplicates = [i + 1 for i, pair in enumerate(pairs) if pair in pairs[:i]]
    assert summary["duplicates"] == {"count": len(duplicates), "lines": duplicates[:LISTED]}
    assert summary["repeated_sources"]["count"] == 200 - len({source for source, _ in pairs})
    sizes = sorted(len(source.split()) for source, _ in pairs)
    lengths = summary["lengths"]["source"]
    assert [lengths[key] for key in ("median", "p95", "longest")] == [sizes[99], sizes[189], sizes[-1]]
    for span in lengths["histogram"]:
        assert span["count"] == sum(span["from"] <= size <= (span["to"] or size) for size in sizes)
    assert survey([("z", "b"), (pairs[7][0], "z")]).overlap(survey(pairs), Rule()) == {
        "count": 1,
        "lines": [2],
        "targets": {"count": 1, "lines": [1]},
    }


def test_numbers_differ_only_when_no_spelling_explains_it():
    pairs = [
        ("1,500 km", "1 500 km"),
        ("room 12", "１２号"),
        ("2 cats", "deux chats"),
        ("in 1990", "en 2845"),
    ]
    assert survey(pairs).summary()["misaligned"]["numbers_differ"]["lines"] == [4]


def test_a_corpus_of_blanks():
    summary = survey([("a", " ")]).summary()
    assert (summary["kept"], summary["dropped"]) == (0, {"blank": {"count": 1, "lines": [1]}})


def test_odd_lengths():
    source, target = lengths_of_translations(1000)
    source[70], target[70] = 180, 20
    assert np.flatnonzero(odd_lengths(source, target)).tolist() == [70]


@pytest.mark.parametrize("by", [-3, 1])
def test_a_shifted_stretch_is_found(by):
    source, target = lengths_of_translations(1000)
    assert shifts(source, target) == []
    target[300:700] = np.roll(target[300:700], by)
    [shift] = shifts(source, target)
    assert shift.by == by
    assert (shift.first, shift.last) == pytest.approx((300, 700), abs=40)
