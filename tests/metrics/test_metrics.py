import importlib.util
import logging
import math

import pytest
import sacrebleu

from seq2lab.errors import UserError
from seq2lab.metrics.corpus_scores import Metrics, bleu_tokenizer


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
    scores = Metrics("en").score(["a b c d x f"], [["a b c d e f g h"]])
    precisions = 5 / 6 * 3 / 5 * 2 / 4 * 1 / 3
    assert scores.bleu == pytest.approx(100 * math.exp(1 - 8 / 6) * precisions**0.25)
    assert scores.length_ratio == 6 / 8


def test_several_references_score_as_in_sacrebleu():
    hypotheses = ["The cat sat on a mat.", "", "It rains a lot here, they say."]
    references = [
        ["The cat sat on the mat.", "Hello.", "They say it rains a lot."],
        ["A cat sat on a mat.", "Hi!", "It rains a lot here, I hear."],
    ]
    scores = Metrics("en").score(hypotheses, references)
    assert scores.bleu == sacrebleu.corpus_bleu(hypotheses, references).score
    assert scores.chrf == sacrebleu.corpus_chrf(hypotheses, references).score
    assert scores.signature.startswith("nrefs:2|case:mixed|eff:no|tok:13a|")
    assert scores.chrf_signature.startswith("nrefs:2|case:mixed|eff:yes|nc:6|nw:0|")


def test_chinese_is_scored_by_character_unless_told_otherwise():
    pair = ["我有一只小狗。"], [["我有一只小猫。"]]
    assert Metrics("zh-CN").score(*pair).bleu == pytest.approx(100 * (6 / 7 * 4 / 6 * 3 / 5 * 2 / 4) ** 0.25)
    assert Metrics("zh-CN", tokenizer="13a").score(*pair).bleu == 0


@pytest.mark.parametrize("code", ["cn", "zn", "chs", "jp", "en", "tgt", None])
def test_unsegmented_references_are_not_split_at_spaces_unasked(code):
    chinese = ["今天的天气很好。", "我有一只小猫。"]
    with pytest.raises(UserError, match=r"data.target_lang.*--target-lang.*bleu_tokenizer.*--tokenize"):
        Metrics(code).check_references(chinese)
    Metrics(code, "13a").check_references(chinese)
    Metrics(code).check_references(["今天 的 天气 很 好 。"])
    Metrics(code).check_references(["The sign said 禁止吸烟 in red."])


@pytest.mark.parametrize(
    ("code", "text"), [("th", "วันนี้อากาศดีมาก"), ("zh-TW", "今天天氣很好。"), ("hak", "今晡日天時當好。")]
)
def test_a_right_code_passes_the_check(code, text):
    Metrics(code).check_references([text])


def test_a_stored_tokenizer_is_checked_unless_it_must_have_been_named():
    Metrics.of_model("zh", "13a").check_references(["今天的天气很好。"])
    with pytest.raises(UserError, match="'cn'"):
        Metrics.of_model("cn", "13a").check_references(["今天的天气很好。"])


def test_tokenize_gives_the_tokens_that_are_counted():
    assert Metrics("fr").tokenize("Oui, l'eau est là. ") == "Oui , l'eau est là ."
    assert Metrics("zh").tokenize("小狗 Rex").split() == ["小", "狗", "Rex"]


def test_tokenised_text_draws_no_warning(caplog):
    lines = ["a dog runs fast ."] * 150
    with caplog.at_level(logging.WARNING):
        assert Metrics("en", tokenizer="none").score(lines, [lines]).bleu == pytest.approx(100)
    assert not caplog.records


def test_blank_lines_score_zero():
    scores = Metrics("en").score(["", ""], [["", ""]])
    assert (scores.bleu, scores.chrf, scores.length_ratio) == (0, 0, 0)


def test_misshapen_input_is_refused():
    with pytest.raises(UserError, match="2 translations but 1 lines in reference 2"):
        Metrics("en").score(["a", "b"], [["a", "b"], ["a"]])
    with pytest.raises(UserError, match="nothing to score"):
        Metrics("en").score([], [[]])
    with pytest.raises(TypeError, match="one list for each reference set"):
        Metrics("en").score(["a", "b"], ["ab", "cd"])


@pytest.mark.parametrize(
    ("tokenizer", "message"), [("chars", "unknown. Did you mean char"), ("flores200", "would download")]
)
def test_unusable_tokenizers_are_refused(tokenizer, message):
    with pytest.raises(UserError, match=message):
        Metrics("en", tokenizer=tokenizer)


@pytest.mark.parametrize(("language", "module"), [("ja", "MeCab"), ("ko", "mecab_ko")])
def test_missing_extras_are_named(language, module):
    if importlib.util.find_spec(module):
        pytest.skip("the extra is installed")
    with pytest.raises(UserError, match=rf'pip install "sacrebleu\[{language}\]"'):
        Metrics(language)
