"""Runs of 0.6.0, of every task, translate, compare, resume and continue as they did under that release.

It wrote all of stored/0.6.0, from the synthetic corpora/. Each run was stopped at step 20 of 30, and
NAME-finished is what that release made of it, less the weights. The sweep is SWEEP with two seeds, stopped
in its second job. Paths were made relative.
"""

import json
import shutil

import pytest

from interruptions import STORED, checkpoint, resume, rows
from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from tiny import result

RELEASE = STORED / "0.6.0"
RUNS = ["translation", "summarisation", "transduction", "long-symbols", "captioning"]
SWEEP = ["train", "-m", "task=transduction", "data.train=corpora/inflections.tsv", "data.features_column=3"]
SWEEP += ["data.held_out_size=3", "model.layers=1", "model.hidden_size=4", "trainer.max_steps=4"]
SWEEP += ["trainer.batch_size=8", "trainer.accelerator=cpu", "search.beam_size=2", "validation.maps=0"]
SWEEP += ["validation.snapshots=0", "logger=csv"]


@pytest.fixture(autouse=True)
def beside_the_corpora(tmp_path, monkeypatch):
    shutil.copytree(RELEASE / "corpora", tmp_path / "corpora")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*RUNS, "misread"])
def test_a_model_translates_as_it_did(name):
    lines = [json.loads(line) for line in (RELEASE / name / "translations.jsonl").read_bytes().splitlines()]
    found = Translator.load(RELEASE / name, "cpu").search([line["source"] for line in lines])
    for [ours], line in zip(found, lines, strict=True):
        [stored] = line["hypotheses"]
        assert (ours.text, ours.cut) == (stored["text"], stored["cut"])
        assert ours.log_prob == pytest.approx(stored["log_prob"], abs=1e-3)


@pytest.mark.parametrize("name", [*RUNS, "misread"])
def test_a_finished_run_is_compared_at_its_stored_score(name):
    run = RELEASE / f"{name}-finished"
    metric = result(run)["select_by"]
    [group] = compare([run])["groups"]
    assert group[f"test_{metric}"]["values"] == [pytest.approx(result(run)["test"][metric])]


@pytest.mark.parametrize("name", RUNS)
def test_a_stopped_run_ends_as_it_did_under_its_release(name, tmp_path):
    run, finished = resume(shutil.copytree(RELEASE / name, tmp_path / "run")), RELEASE / f"{name}-finished"
    ours, theirs = result(run), result(finished)
    for key in ("steps", "best_step", "parameters", "corpus_hash", "test_hash"):
        assert ours[key] == theirs[key]
    assert checkpoint(run)["seq2lab"]["tokenizers"] == checkpoint(RELEASE / name)["seq2lab"]["tokenizers"]
    losses = [[float(row["val/loss"]) for row in rows(each) if row["val/loss"]] for each in (run, finished)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)  # another processor rounds otherwise
    if name == "translation":  # its test set repeats a source, and that release grouped such rows
        assert ours["test"]["signature"].startswith("nrefs:var")
        assert ours["test"]["chrf"] == pytest.approx(theirs["test"]["chrf"])


def test_a_sweep_continues_and_grows_on_its_old_split(tmp_path):
    sweep = shutil.copytree(RELEASE / "sweep", tmp_path / "sweep")
    assert checkpoint(sweep / "1")["global_step"] == 2
    main([*SWEEP, "seed=1,2,3", f"hydra.sweep.dir={sweep}"])
    assert {result(sweep / job)["corpus_hash"] for job in "012"} == {
        result(RELEASE / "sweep/0")["corpus_hash"]
    }
    assert [(group["label"], group["n"]) for group in compare([sweep])["groups"]] == [("base", 3)]
