"""Runs of 0.6.0, of every task, translate, compare, resume and continue as they did under that release.

It wrote all of stored/0.6.0, from the synthetic corpora/. Each run was stopped at step 20 of 30, and
NAME-finished is what that release made of it, less the weights. The sweep is SWEEP with two seeds, stopped
in its second job. Paths were made relative.
"""

import json
import shlex
import shutil

import pytest

from interruptions import STORED, checkpoint, refusal, resume, rows
from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.inference.store import read_spec
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import read_identity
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
    assert group["test"][metric]["values"] == [pytest.approx(result(run)["test"][metric])]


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


def test_a_run_whose_file_is_now_read_otherwise_says_so_and_its_command_goes_on(tmp_path):
    """Of records with a source, a target and a title, 0.6.0 took the title for the summary."""
    assert (RELEASE / "misread-finished/test.ref").read_text(encoding="utf-8").startswith("About ")
    run = shutil.copytree(RELEASE / "misread", tmp_path / "run")
    refused, read_rightly = refusal(resume, run), refusal(resume, run, "data.columns=[source,target]")
    assert "Another release" in refused and f"init_from={run}" in refused
    assert "read other pairs from the same files" in read_rightly
    assert (run / "last.ckpt").read_bytes() == (RELEASE / "misread/last.ckpt").read_bytes()
    words = shlex.split(read_rightly.rpartition(" with: ")[2])
    main([*words[words.index("train") :], "logger=csv", "validation.maps=0", "hydra.run.dir=new"])
    assert (tmp_path / "new/test.ref").read_text(encoding="utf-8").endswith(" today.\n")
    assert "seen_earlier" in result(tmp_path / "new")["pairs"]

    (tmp_path / "corpora/titled.jsonl").unlink()
    assert "release" not in refusal(resume, run).replace(str(tmp_path), "")


def test_a_resumed_run_keeps_its_length_limit_unless_it_is_given_one(tmp_path):
    run = resume(shutil.copytree(RELEASE / "long-symbols", tmp_path / "run"))
    assert read_spec(run / "model").source == read_spec(RELEASE / "long-symbols/model").source
    assert max(map(len, (run / "test.hyp").read_text(encoding="utf-8").splitlines())) > 5
    resume(run, "search.max_length=5")  # it has ended, and saves no further model
    assert read_spec(run / "model").search.max_length == 5
    assert max(map(len, (run / "test.hyp").read_text(encoding="utf-8").splitlines())) == 5
    assert read_identity(RunFolder(run)).settings["search.max_length"] == "5"


def test_a_new_seed_with_whole_symbols_is_not_pooled_with_a_run_that_spelt_them(tmp_path):
    old = RELEASE / "long-symbols-finished"
    main(["train", "--config-path", str(old), "--config-name", "config", "seed=2", "hydra.run.dir=new"])
    assert result(tmp_path / "new")["corpus_hash"] == result(old)["corpus_hash"]
    assert [group["n"] for group in compare([old, tmp_path / "new"], pool_code=True)["groups"]] == [1, 1]
