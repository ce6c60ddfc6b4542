"""`seq2lab.train`, called as a program or a notebook would."""

import logging
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from PIL import Image

import seq2lab
from interruptions import STORED, posix_only, resume
from seq2lab.api.pairs import save_pairs
from seq2lab.data.cache import cache_folder
from seq2lab.data.corpora import Files
from seq2lab.errors import UserError
from tiny import TINY_RUN, result, train

PAIRS = [tuple(line.split("\t")) for line in (STORED / "counting.tsv").read_text("utf-8").splitlines()]
SETTINGS = [*TINY_RUN, "data.source_lang=en", "data.target_lang=fr", "data.held_out_size=3", "tokenizer=word"]


class Interrupt(lightning.Callback):
    armed = True

    def on_train_batch_end(self, trainer, *_):
        if Interrupt.armed and trainer.global_step == 2:
            signal.raise_signal(signal.SIGINT)


def weights(folder):
    return Path(folder, "model/weights.safetensors").read_bytes()


def process():
    own, root = logging.getLogger("seq2lab"), logging.getLogger()
    return (
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        [(each.level, each.propagate, [*each.handlers]) for each in (own, root)],
        (Path.cwd(), dict(os.environ), [*sys.argv], sys.stdout, sys.stderr),
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
    )


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pairs_train_the_commands_model_and_the_process_is_left_as_it_was(tmp_path, capsys):
    before = process()
    run = seq2lab.train(*SETTINGS, pairs=PAIRS)
    assert process() == before
    assert "Test BLEU" in capsys.readouterr().out
    again = seq2lab.train(*SETTINGS, "seed=2", pairs=iter(PAIRS), quiet=True)
    assert capsys.readouterr() == ("", "")
    command = train(
        tmp_path / "command", *SETTINGS, data=["data=files", f"data.train={STORED / 'counting.tsv'}"]
    )
    assert weights(run) == weights(command) != weights(again)
    sources, outputs = (
        (run.folder / f"test.{kind}").read_text("utf-8").splitlines() for kind in ("src", "hyp")
    )
    assert run.translator().translate(sources) == outputs
    [row] = seq2lab.compare([run, again]).rows
    assert row["n"] == 2
    assert row["test_chrf"] == pytest.approx(np.mean([each.result["test"]["chrf"] for each in (run, again)]))


@posix_only
def test_an_interrupt_leaves_a_run_that_the_printed_call_finishes(capsys, monkeypatch):
    monkeypatch.setattr(
        sys.modules["__main__"], "Interrupt", Interrupt, raising=False
    )  # as a cell defines it
    settings, before = [*SETTINGS, "+callbacks.stop._target_=__main__.Interrupt"], process()
    with pytest.raises(KeyboardInterrupt):
        seq2lab.train(*settings, "hydra.run.dir=stopped", pairs=PAIRS)
    assert process() == before
    with pytest.raises(UserError, match="no finished run"):
        _ = seq2lab.Run("stopped").result
    monkeypatch.setattr(Interrupt, "armed", False)
    with pytest.raises(UserError, match=r"again with: seq2lab.train\('resume=stopped', '\+callbacks"):
        seq2lab.train("resume=stopped")
    resumed = eval(capsys.readouterr().err.partition("continue with: ")[2])
    assert weights(resumed) == weights(seq2lab.train(*settings, pairs=PAIRS))


def test_pairs_are_kept_with_the_run_which_needs_no_cache_and_may_move(tmp_path, monkeypatch):
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(UserError, match="`test` has no pair"):
        seq2lab.train(*SETTINGS, "hydra.run.dir=run", pairs=PAIRS, test=[("one", "")])
    assert not Path("run/pairs").exists()
    first = seq2lab.train(*SETTINGS, "hydra.run.dir=run", pairs=PAIRS[3:], test=PAIRS[:3]).result
    shutil.rmtree("cache")
    moved = resume(Path("run").rename("moved"), "trainer.max_steps=6")
    assert (result(moved)["steps"], result(moved)["corpus_hash"]) == (6, first["corpus_hash"])


def forms():
    pandas = pytest.importorskip("pandas")
    pairs = [("one, two", 'un "deux"'), ("NA", "你好\tmonde"), ("source", "target")]
    named = pandas.DataFrame([(7, fr, en) for en, fr in pairs], columns=["id", "fr", "en"], index=[5, 5, 1])
    yield pairs
    yield np.array(pairs)
    yield dict(pairs).items()
    yield pandas.DataFrame(pairs)
    yield named
    yield named.assign(when=pandas.Timestamp("2020-01-01")).convert_dtypes()
    yield named.itertuples()
    yield named.to_dict("list")
    yield [{"id": n, "translation": {"fr": fr, "en": en}} for n, (en, fr) in enumerate(pairs)]


def read(pairs):
    corpus = Files(source_lang="en", target_lang="fr", train=str(save_pairs(pairs, "pairs")))
    return [pair[:2] for pair in corpus.pairs()["train"]]


def test_every_form_gives_the_same_pairs():
    first, *others = map(read, forms())
    assert len(first) == 3 and first[0] == ("one, two", 'un "deux"')
    assert others == [first] * len(others)


def test_a_missing_cell_is_blank_and_not_the_word_nan():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"en": ["a", np.nan, pandas.NA, "d"], "fr": ["b", "c", "e", None]})
    assert read(frame) == [("a", "b"), ("", "c"), ("", "e"), ("d", "")]


def test_pictures_may_be_in_memory_or_named_from_the_working_folder():
    pictures = [Image.new("RGB", (8, 8), (9 * n, 0, 0)) for n in range(12)]
    for number, picture in enumerate(pictures[:6]):
        picture.save(f"{number}.png")
    rows = [
        {"image": f"{n}.png" if n < 6 else each, "caption": f"a red square {n} here"}
        for n, each in enumerate(pictures)
    ]
    settings = [*TINY_RUN, "task=captioning", "model.encoder.channels=4", "task.metrics=[chrf]"]
    run = seq2lab.train(*settings, pairs=rows[:8], valid=rows[8:10], test=rows[10:])
    assert run.result["pairs"]["train"] == 8
    shutil.rmtree(cache_folder() / "pairs")
    assert seq2lab.train(f"resume={run}", "trainer.max_steps=6").result["steps"] == 6
    Path(run.config["data"]["valid"]).unlink()
    with pytest.raises(UserError, match=r"again as valid=\.\.\."):
        seq2lab.train(f"resume={run}")
    assert run.translator().attention(Path("0.png")).weights.shape[1] == 64


@pytest.mark.parametrize(
    ("overrides", "pairs", "message"),
    [
        (["sweep=attention"], None, "one run"),
        (["-m", "seed=1,2"], None, "one run"),
        (["--help"], None, "for the command"),
        (["trainer.devices=2"], None, "one device"),
        ([["seed=1"]], None, "Unpack"),
        (["data=multi30k"], PAIRS, "both choose"),
        ([], [], "empty"),
        ([], ["ab", "cd"], "Row 1 of pairs is not a pair"),
        ([], {"train": PAIRS}, "each by itself"),
        ([], {"en": ["a", "b"], "fr": ["c"]}, "differ in length"),
        ([], [("a", "b"), ("c", b"d")], "target in row 2 of pairs has the type bytes"),
        ([], [(Image.new("L", (2, 2)), "grey")], "task=captioning"),
        (SETTINGS, [{"a": "x", "b": "y"}], "^`pairs` does not have both en and fr"),
        ([], "corpus.tsv", "data.train=FILE"),
    ],
)
def test_a_mistake_is_refused_and_leaves_no_run(overrides, pairs, message):
    with pytest.raises(UserError, match=message):
        seq2lab.train(*overrides, pairs=pairs)
    assert not list(Path().glob("runs/*"))
