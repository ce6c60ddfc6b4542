import importlib.util
import logging
import math
import random
import subprocess
import sys
import unicodedata
from functools import cache

import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF

import seq2lab
from seq2lab.data.pairs import Example, examples
from seq2lab.errors import UserError
from seq2lab.metrics.bleu import bleu_tokenizer, named_tokenizer
from seq2lab.metrics.scorer import Scorer, make_metric
from seq2lab.metrics.significance import bootstrap, p_value


def scorer(names, *references, language="en", tokenizer=None):
    """Each of the `references` has a line for each example."""
    rows = zip(references[0], *references, strict=True)
    return Scorer(names.split(","), examples(rows, grouped=False), language, tokenizer)


def texts(seed, count=300):
    """Short and repetitive, so that there are empty lines, orders without a match, and clipped counts."""
    dice = random.Random(seed)
    return [" ".join(dice.choices(["a", "b,", "c.", "猫", "e"], k=dice.randrange(7))) for _ in range(count)]


@pytest.mark.parametrize(
    ("codes", "tokenizer"),
    [
        (["zh", "ZH", "zh-CN", "zh_Hant", "cmn", "yue", "zho", "Chinese"], "zh"),
        (["ja", "ja-JP", "jpn"], "ja-mecab"),
        (["ko", "kor"], "ko-mecab"),
        (["th", "tha", "lo", "km", "my"], "char"),
        (["fr", "pt-BR", "no", "target", "", None], "13a"),
    ],
)
def test_the_tokenizer_follows_the_language(codes, tokenizer):
    assert [bleu_tokenizer(code) for code in codes] == [tokenizer] * len(codes)


def test_bleu_matches_its_equation():
    scores = scorer("bleu", ["a b c d e f g h"]).scores(["a b c d x f"])
    precisions = 5 / 6 * 3 / 5 * 2 / 4 * 1 / 3
    assert scores["bleu"] == pytest.approx(100 * math.exp(1 - 8 / 6) * precisions**0.25)
    assert scores["length_ratio"] == 6 / 8


@pytest.mark.parametrize("tokenizer", ["13a", "zh", "char"])
@pytest.mark.parametrize("several", [False, True])
def test_bleu_and_chrf_are_sacrebleus_to_the_last_digit(tokenizer, several):
    outputs, references = texts(1), [[text or "e" for text in texts(2)], *[texts(3)] * several]
    ours = scorer("bleu,chrf", *references, tokenizer=tokenizer)
    bleu, chrf = BLEU(tokenize=tokenizer), CHRF()
    given = [[text or None for text in each] for each in references]
    assert ours.scores(outputs) == {
        "bleu": bleu.corpus_score(outputs, given).score,
        "length_ratio": bleu.corpus_score(outputs, given).ratio,
        "chrf": chrf.corpus_score(outputs, given).score,
        "signature": f"{bleu.get_signature()}|norm:nfc|blank:skip|repeats:keep|marks:keep",
        "chrf_signature": f"{chrf.get_signature()}|norm:nfc|blank:skip|repeats:keep|marks:keep",
        "sentences": 300,
    }
    theirs = BLEU(tokenize=tokenizer, effective_order=True)
    assert [*map(ours.metrics["bleu"].example_score, ours.statistics("bleu", outputs))] == [
        theirs.sentence_score(*pair).score for pair in zip(outputs, ours.references, strict=True)
    ]


def test_chinese_is_scored_by_character_unless_told_otherwise():
    output, reference = ["我有一只小狗。"], ["我有一只小猫。"]
    found = scorer("bleu", reference, language="zh-CN").scores(output)["bleu"]
    assert found == pytest.approx(100 * (6 / 7 * 4 / 6 * 3 / 5 * 2 / 4) ** 0.25)
    assert scorer("bleu", reference, language="zh-CN", tokenizer="13a").scores(output)["bleu"] == 0


@pytest.mark.parametrize("code", ["cn", "zn", "chs", "jp", "en", "tgt"])
def test_unsegmented_references_are_not_split_at_spaces_unasked(code):
    chinese = ["今天的天气很好。", "我有一只小猫。"]
    with pytest.raises(UserError, match=r"data.target_lang.*--target-lang.*bleu_tokenizer.*--tokenize"):
        scorer("bleu", chinese, language=code)
    scorer("bleu", chinese, language=code, tokenizer="13a")
    scorer("chrf,accuracy", chinese, language=code)
    scorer("bleu", ["今天 的 天气 很 好 。"], language=code)
    scorer("bleu", ["The sign said 禁止吸烟 in red."], language=code)


@pytest.mark.parametrize(
    ("code", "text"), [("th", "วันนี้อากาศดีมาก"), ("zh-TW", "今天天氣很好。"), ("hak", "今晡日天時當好。")]
)
def test_a_right_code_passes_the_check(code, text):
    scorer("bleu", [text], language=code).refuse_unsuitable("")


def test_a_stored_tokenizer_counts_as_named_unless_the_language_gives_it():
    assert (named_tokenizer("zh", "13a"), named_tokenizer("cn", "13a")) == ("13a", None)


def test_tokenised_text_draws_no_warning(caplog):
    lines = ["a dog runs fast ."] * 150
    with caplog.at_level(logging.WARNING):
        assert scorer("bleu", lines, tokenizer="none").scores(lines)["bleu"] == pytest.approx(100)
    assert not caplog.records


def test_rows_with_one_source_become_one_example():
    rows = [("a", "x"), ("b", ""), ("a ", "y"), ("", "u"), ("a", "x"), ("b", "z"), ("", "v")]
    assert examples(rows, grouped=True) == {
        0: Example("a", ("x", "y", "x")),
        1: Example("b", ("z",)),
        3: Example("", ("u",)),
        6: Example("", ("v",)),
    }
    assert [each.references for each in examples(rows, grouped=False).values()] == [
        (text,) * bool(text) for _, text in rows
    ]


def test_accuracy_accepts_any_reference_in_any_unicode_form():
    references = ["Häuser", "gingen", "sandte ab", "Tage"], ["", "", "sendete ab", ""]
    outputs = [unicodedata.normalize("NFD", "Häuser"), "Gingen", "sendete  ab ", "Tagen"]
    assert scorer("accuracy", *references).scores(outputs)["accuracy"] == 50


@cache
def edits(first, second):
    if not (first and second):
        return len(first) + len(second)
    replaced = edits(first[1:], second[1:]) + (first[0] != second[0])
    return min(replaced, 1 + edits(first[1:], second), 1 + edits(first, second[1:]))


@pytest.mark.parametrize(("space", "unit"), [("", "character"), (" ", "token")])
def test_the_error_rate_is_that_of_the_nearest_references(space, unit):
    dice, symbols = random.Random(0), ["AH", "A", "K"] if space else "aäk"
    outputs, *references = (
        [tuple(dice.choices(symbols, k=dice.randint(fewest, 9))) for _ in range(100)] for fewest in (0, 1, 1)
    )
    nearest = [
        min((edits(output, each), -len(each)) for each in right)
        for output, *right in zip(outputs, *references, strict=True)
    ]
    outputs, *references = ([*map(space.join, side)] for side in (outputs, *references))
    found = scorer("error_rate", *references).scores(outputs)
    assert found["error_rate"] == pytest.approx(-100 * np.divide(*np.sum(nearest, 0)))
    assert found["error_rate_signature"].startswith(f"unit:{unit}|")


@pytest.mark.parametrize(
    "references",
    [
        ["setzten ab", "Tage", "Häuser"],
        ["今天的天气很好， 我们去公园吧。"],
        [f"{verb} {form}" for verb in ("habe", "hast", "hat", "haben") for form in ("getanzt", "gemalt")],
        ["wird getanzt haben", "wäre gefallen"],
        ["먹지 않다", "가지 않다"],
    ],
)
def test_spaces_within_words_or_between_clauses_do_not_separate_the_units(references):
    assert "unit:character" in scorer("error_rate", references).metrics["error_rate"].signature


@pytest.mark.parametrize(
    "references", [["K AE1 T", "SH IY1 P"], ["t͡ʃʰ aː", "ʃ iː p", "a"], ["GO_UP STOP GO_UP STOP STOP GO_UP"]]
)
def test_a_few_pronunciations_are_counted_in_phonemes_unless_the_metric_names_its_unit(references):
    metrics = scorer("error_rate,character_error_rate", references).metrics
    assert [each.unit for each in metrics.values()] == ["token", "character"]
    assert scorer("token_error_rate", ["hat gemalt"]).scores(["hat gemahlt"])["token_error_rate"] == 50


@pytest.mark.parametrize("name", ["bleu", "chrf", "rougeL", "cider", "accuracy", "error_rate"])
def test_unicode_forms_and_blank_references_leave_every_score_as_it_is(name):
    references = ["le café du coin est fermé", "où est la forêt de Noël", "il a été très déçu"]
    outputs = ["le café du coin est fermé", "où est la forêt de Paris", "il a été déçu"]
    expected = scorer(name, references).scores(outputs)
    for first, second in (("NFD", "NFC"), ("NFC", "NFD")):
        written = [unicodedata.normalize(first, text) for text in outputs]
        right = [unicodedata.normalize(second, text) for text in references]
        assert scorer(name, [*right, " "]).scores([*written, "rien"]) == expected


def test_grouping_takes_each_row_once():
    class Counted(str):
        comparisons = 0

        def __eq__(self, other):
            Counted.comparisons += 1
            return str(self) == str(other)

    [example] = examples((("a", Counted(number)) for number in range(500)), grouped=True).values()
    assert (len(example.references), Counted.comparisons) == (500, 0)


def test_rouges_library_is_imported_only_for_a_rouge():
    code = "import sys; from seq2lab.metrics.scorer import make_metric\n"
    code += "for name in ('bleu', 'rouge1'): make_metric(name); print('rouge_score_rs' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]


def test_words_of_one_phoneme_are_counted_in_phonemes_too():
    found = scorer("error_rate", ["AH", "OW", "OW AH", "K OW"]).scores(["AA", "OW", "OW AH", "K OW"])
    assert found["error_rate"] == pytest.approx(100 / 6)


@pytest.mark.parametrize("language", [None, ""])
@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("今天的天气很好。", "zh"),
        ("今日は天気がいいですね。", "char"),
        ("วันนี้อากาศดีมาก", "char"),
        ("It is a fine day.", "13a"),
    ],
)
def test_without_a_language_the_script_chooses_the_tokenizer(language, text, tokenizer):
    found = scorer("bleu", [text], language=language).scores([text])
    assert f"tok:{tokenizer}|" in found["signature"]
    assert found["bleu"] == pytest.approx(100)


@pytest.mark.parametrize("phrases", [0, 2])
def test_bleu_is_refused_for_single_words(phrases):
    references = ["setzten ab", "Tage"] * 50 + ["wurden nicht mehr gesehen"] * phrases
    with pytest.raises(UserError, match=r"BLEU gives .*references themselves 0.* Give another"):
        scorer("chrf,bleu", references).refuse_unsuitable("another")
    scorer("chrf,accuracy,error_rate", references).refuse_unsuitable("another")


def test_a_users_metric_needs_only_two_methods_and_is_refused_if_it_cannot_tell(own_registry):
    @seq2lab.register("metric", "same_digits")
    class SameDigits:
        def statistics(self, hypotheses, references):
            pairs = zip(hypotheses, references, strict=True)
            return [(text.isdigit() and text in right, 1) for text, right in pairs]

        def score(self, sums):
            return 100 * sums[0] / sums[1]

    late = scorer("same_digits", ["a"] * 30 + ["1", "2"])
    late.refuse_unsuitable("")
    assert late.summary(late.scores(["1"] * 32)) == "same digits 3.12"
    with pytest.raises(UserError, match="same digits gives the references themselves 0"):
        scorer("same_digits", ["a"] * 30).refuse_unsuitable("")
    seq2lab.register("metric", "loss")(SameDigits)
    with pytest.raises(UserError, match="cannot be called 'loss'"):
        make_metric("loss")


@pytest.mark.parametrize("name", ["bleu", "chrf", "accuracy", "error_rate", "rouge2", "rougeL", "cider"])
def test_the_built_in_metrics_keep_the_contract(name):
    seq2lab.check("metric", name)


def test_the_bootstrap_has_sacrebleus_width_and_draws_alike_for_all_runs():
    ours = scorer("bleu", texts(2))
    rows = ours.statistics("bleu", texts(1))
    scores = bootstrap(ours.metrics["bleu"], np.stack([rows, rows]), 1050)
    assert scores.shape == (1050, 2)
    assert (scores[:, 0] == scores[:, 1]).all()
    theirs = BLEU().corpus_score(texts(1), [texts(2)], n_bootstrap=1000)
    assert 1.96 * scores[:, 0].std() == pytest.approx(theirs._ci, rel=0.15)


@pytest.mark.parametrize("name", ["bleu", "error_rate"])
def test_only_a_steady_gain_is_significant(name):
    references = [f"{text} a b c d" for text in texts(1, 40)]
    ours, worse = scorer(name, references), [text[:-2] for text in references]
    rows = [ours.statistics(name, each) for each in (worse, references, references[:1] + worse[1:])]
    same, steady, single = (p_value(ours.metrics[name], rows[0], each) for each in rows)
    assert (same, single) == (1, 1)
    assert steady < 0.002


@pytest.mark.parametrize(
    ("tokenizer", "message"), [("chars", "unknown. Did you mean char"), ("flores200", "would download")]
)
def test_unusable_tokenizers_are_refused(tokenizer, message):
    with pytest.raises(UserError, match=message):
        make_metric("bleu", tokenizer=tokenizer)


@pytest.mark.parametrize(("language", "module"), [("ja", "MeCab"), ("ko", "mecab_ko")])
def test_missing_extras_are_named(language, module):
    if importlib.util.find_spec(module):
        pytest.skip("the extra is installed")
    with pytest.raises(UserError, match=rf'pip install "sacrebleu\[{language}\]"'):
        make_metric("bleu", language=language)


def test_the_vowel_signs_of_hindi_are_letters_and_its_forms_no_phonemes():
    assert scorer("error_rate", ["किया था"]).scores(["किया है"])["error_rate"] == pytest.approx(100 * 2 / 7)
