"""chrF++, metrics that read the sources, and a mixture's mean over its corpora."""

import json

import numpy as np
import pytest
import sacrebleu

import seq2lab
from seq2lab.cli.main import main
from seq2lab.data.pairs import Part
from seq2lab.metrics.scorer import Scorer

ROWS = [
    ("eins", "The cat sat on the mat."),
    ("zwei", "A dog runs over the wide field, barking."),
    ("eins", "On the mat there sat a cat."),
    ("eins", "猫坐在垫子上。"),
    ("zwei", "一只狗跑过田野。"),
]
OUTPUTS = [
    "The cat sat on a mat.",
    "A dog runs over the field.",
    "unused",
    "猫坐在垫子。",
    "一只狗跑过了田野。",
]
PARTS = [Part("en", 3, "en", True), Part("none", 0, "fr", False), Part("zh", 2, "zh", True)]
ENGLISH = OUTPUTS[:2], [[ROWS[0][1], ROWS[1][1]], [ROWS[2][1], None]]
CHINESE = OUTPUTS[3:], [[ROWS[3][1], ROWS[4][1]]]


def test_a_mixture_scores_the_mean_of_what_sacrebleu_gives_each_corpus():
    scorer = Scorer.of_parts(["bleu", "chrF++"], ROWS, PARTS)
    bleu = [sacrebleu.corpus_bleu(*ENGLISH).score, sacrebleu.corpus_bleu(*CHINESE, tokenize="zh").score]
    chrf = [sacrebleu.corpus_chrf(*each, word_order=2).score for each in (ENGLISH, CHINESE)]
    own, mean = scorer.by_corpus(OUTPUTS), scorer.scores(OUTPUTS)
    assert list(own) == ["en", "zh"]
    assert [each["bleu"] for each in own.values()] == pytest.approx(bleu)
    assert [each["chrfpp"] for each in own.values()] == pytest.approx(chrf)
    assert (mean["bleu"], mean["chrfpp"], mean["sentences"]) == pytest.approx(
        (np.mean(bleu), np.mean(chrf), 4)
    )
    assert mean["signature"].startswith("mean:2") and "nw:2" in own["zh"]["chrfpp_signature"]
    only_chinese = scorer.statistics("bleu", OUTPUTS)[2:].sum(0)
    assert scorer.metrics["bleu"].score(only_chinese) == pytest.approx(bleu[1])


def test_the_mean_of_one_corpus_is_its_own_score_and_signature():
    scorer = Scorer.of_parts(["bleu"], ROWS[:3], PARTS[:2])
    assert scorer.scores(OUTPUTS) == scorer.by_corpus(OUTPUTS)["en"]


def test_a_metric_gets_the_sources_of_its_examples_or_is_refused(own_registry, tmp_path, capsys):
    @seq2lab.register("metric", "copied")
    class Copied(seq2lab.Metric):
        def __init__(self, sources):
            self.sources = sources

        def statistics(self, hypotheses, references):
            return [(text == source, 1) for text, source in zip(hypotheses, self.sources, strict=True)]

        def score(self, sums):
            return 100 * sums[0] / sums[1]

    own = Scorer.of_parts(["copied"], ROWS, PARTS).by_corpus(["eins", "zwei", "-", "eins", "-"])
    assert [each["copied"] for each in own.values()] == [100, 50]
    for name, lines in {"input": "a\nb\n", "hypothesis": "a\nc\n", "reference": "d\ne\n"}.items():
        (tmp_path / name).write_text(lines * 15, encoding="utf-8")
    sources, *others = (f"--{name}={tmp_path / name}" for name in ("input", "hypothesis", "reference"))
    with pytest.raises(SystemExit, match="copied needs the sources"):
        main(["evaluate", "--metrics=copied", *others])
    main(["evaluate", "--metrics=copied,chrf++", "--json", sources, *others])
    assert json.loads(capsys.readouterr().out).items() >= {"copied": 50, "chrfpp": 0}.items()
