import random

import pytest

from seq2lab.analysis.lengths import by_length, length_buckets, length_unit
from seq2lab.data.datasets.phrasebook import generate
from seq2lab.data.pairs import examples
from seq2lab.metrics.scorer import Scorer


def of_lengths(lengths):
    return [" ".join(["word"] * length) for length in lengths]


def labels(sources):
    return [bucket.label for bucket in length_buckets(sources)]


def test_the_phrasebooks_longest_sentences_have_a_bucket_of_their_own():
    sources = [example.source for example in generate(0, 1, 500)["test"]]
    assert labels(sources) == ["2–5", "6–10", "11–15", "16–20", "21–25", "26–30", "31–35", "36–40"]


def test_an_outlier_widens_only_the_last_bucket():
    assert labels(of_lengths([1, 2, 3, 4] * 50 + [900])) == ["1", "2", "3", "4–900"]


def test_unspaced_scripts_are_counted_in_characters():
    sources = ["我爱你", "ภาษาไทยง่าย"] * 30
    assert (labels(sources), length_unit(sources)) == (["3", "10"], "characters")
    assert length_unit(["Grüße aus 北京, mein lieber Freund."] + ["Wie geht es dir?"] * 9) == "words"


@pytest.mark.parametrize("count", [0, 1, 3, 50, 1000])
@pytest.mark.parametrize("scale", [0.3, 10, 300])
def test_every_sentence_is_in_one_bucket_and_no_bucket_is_tiny(count, scale):
    dice = random.Random(count)
    lengths = [int(scale * dice.lognormvariate(0, 0.7)) for _ in range(count)]
    buckets = length_buckets(of_lengths(lengths))
    assert sorted(place for bucket in buckets for place in bucket.indices) == list(range(count))
    assert len(buckets) <= 8
    for bucket in buckets:
        assert bucket.indices == [n for n in range(count) if bucket.shortest <= lengths[n] <= bucket.longest]
        assert len(bucket.indices) >= min(20, count // 4)


def test_single_words_are_counted_in_characters():
    sources = ["Haus", "Untersuchung", "gehen V;PST"] * 30
    assert (labels(sources), length_unit(sources)) == (["4", "11–12"], "characters")


@pytest.mark.parametrize(
    ("kind", "metric", "source", "expected"),
    [
        ("pictures", "chrf", "{n}.png", ("reference", "words", ["3", "6", "9"])),
        ("pictures", "bleu", "{n}.png", ("reference", "words", ["3–6", "9"])),  # BLEU needs four words
        ("symbols", "accuracy", "{letters}\tN;{n}", ("source", "characters", ["3", "6", "9"])),
        ("symbols", "accuracy", "{phonemes}", ("source", "symbols", ["3", "6", "9"])),
    ],
)
def test_each_task_has_a_length_that_means_something(kind, metric, source, expected):
    rows = [
        (source.format(n=n, letters="a" * size, phonemes="AH " * size), "word " * size)
        for n, size in enumerate([3, 6, 9] * 30)
    ]
    scorer = Scorer([metric], examples(rows, False), "en")
    side, unit, buckets = by_length(scorer, scorer.metrics[metric], kind)
    assert (side, unit, [bucket.label for bucket in buckets]) == expected
