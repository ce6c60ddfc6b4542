import math
from collections import Counter

import pytest
import sacrebleu

from interruptions import outcome, posix_only, resume, rows, signalled
from seq2lab.config.files import compose
from seq2lab.config.schema import read_plan
from seq2lab.data.pairs import Pair
from seq2lab.inference.translator import Translator
from seq2lab.training.schedule import Schedule, affordable_sources, validated_rows
from tiny import result, train

LARGE = ["data.train_size=300", "data.held_out_size=130"]
SHORT = [
    "trainer.max_steps=4",
    "trainer.val_check_interval=2",
    "search.beam_size=1",
    "validation.select_by=loss",
]


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def test_the_sample_grows_with_the_steps_between_validations_and_shrinks_with_the_beam(monkeypatch):
    def sources(*overrides):
        settings = read_plan(compose(["trainer.max_steps=9000", *overrides]))
        return affordable_sources(settings, Schedule.create(settings.trainer, [1] * 64_000), 64_000)

    monkeypatch.setattr("seq2lab.core.gpus.usable", lambda: [0])
    assert sources("trainer.val_check_interval=100") == 1024  # a GPU's whole batch
    assert sources("trainer.val_check_interval=100", "trainer.accelerator=cpu") == 256
    monkeypatch.setattr("seq2lab.core.gpus.usable", list)
    assert sources("trainer.val_check_interval=1000") == 2560
    assert sources("trainer.val_check_interval=100") == 256
    assert sources("trainer.val_check_interval=1000", "search.beam_size=10") == 1280
    assert sources("trainer.val_check_interval=1000", "validation.budget=0.2") == 5120
    assert (sources("trainer.val_check_interval=1"), sources("validation.budget=null")) == (100, None)


def test_a_sample_keeps_a_sources_references_together_and_spreads_over_the_file():
    pairs = [Pair(f"source {index % 500}", str(index)) for index in range(1000)]
    chosen = validated_rows(pairs, 100)
    assert Counter(Counter(pairs[index].source for index in chosen).values()) == {2: 100}
    assert 30 < sum(index < 250 for index in chosen) < 70
    assert validated_rows(pairs, None) == list(range(1000))


def test_the_result_is_of_the_whole_sets_and_nothing_is_searched_twice(tmp_path, monkeypatch, capsys):
    searched, search = Counter(), Translator.search

    def counted(self, texts, **options):
        searched.update(texts)
        return search(self, texts, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Translator, "search", counted)
        run = train(tmp_path / "run", *SHORT, data=LARGE)
    assert Counter(searched.values()) == {2: 100, 1: 30 + 130}  # the sample, at each of two validations
    assert "on 100 of 130 lines" in capsys.readouterr().err
    assert float(rows(run)[-1]["val/share_of_set"]) == pytest.approx(100 / 130, abs=1e-4)

    translator, sources, references = Translator.load(run), lines(run / "valid.src"), lines(run / "valid.ref")
    found = result(run)
    assert (found["validated_on"], translator.translate(sources)) == (100, lines(run / "valid.hyp"))
    assert found["valid"]["chrf"] == pytest.approx(
        sacrebleu.corpus_chrf(lines(run / "valid.hyp"), [references]).score
    )
    whole = train(tmp_path / "whole", *SHORT, "validation.budget=null", data=LARGE)
    assert (result(whole)["validated_on"], result(whole)["best_step"]) == (None, found["best_step"])
    assert math.isclose(found["valid_loss"], result(whole)["valid_loss"], rel_tol=1e-5)


@posix_only
def test_a_resumed_run_keeps_its_sample(tmp_path):
    unbroken = train(tmp_path / "unbroken", *SHORT, "validation.budget=1", data=LARGE)
    with signalled(3):
        train(tmp_path / "stopped", *SHORT, "validation.budget=1", data=LARGE)
    assert outcome(resume(tmp_path / "stopped")) == outcome(unbroken)
    resume(unbroken, "trainer.max_steps=20", "trainer.val_check_interval=20")  # which would afford 160
    assert result(unbroken)["validated_on"] == 100
