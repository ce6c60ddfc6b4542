"""What a release has stored opens in every later one. Never rewrite it: add a folder for a new format.

stored/format-1 is a run on stored/counting.tsv, which is synthetic, stopped at step 40 of 50.
stored/format-2 is such a run with a model folder and a checkpoint of format 2.
stored/format-3 to format-6 are such runs with model folders of those formats.
stored/mixture-6 is a finished run on that corpus and synonyms.tsv, with tags and a result.json of format 2.
stored/pretrained-5 is the model folder of a tiny T5, which test_pretrained_use.py opens.
stored/result-1 is what the first run wrote when the same release finished it, less its weights.
"""

import json
import shutil

import pytest
import torch

from interruptions import STORED, checkpoint, resume, rows
from seq2lab import Translator
from seq2lab.analysis.comparison import compare
from seq2lab.averaging import average, find_snapshots
from tiny import result

RUNS = sorted(STORED.glob("format-*"))


def test_there_is_a_stored_run_of_todays_format(tiny_run):
    def formats(run):
        return json.loads((run / "model/spec.json").read_bytes())["format"], checkpoint(run)["seq2lab"][
            "format"
        ]

    assert formats(tiny_run) in map(formats, RUNS)


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_model_translates_as_it_did(run):
    expected = [json.loads(line) for line in (run / "translations.jsonl").read_bytes().splitlines()]
    found = Translator.load(run, "cpu").search([line["source"] for line in expected])
    for [ours], line in zip(found, expected, strict=True):
        [stored] = line["hypotheses"]
        assert (ours.text, ours.log_prob) == (stored["text"], pytest.approx(stored["log_prob"], abs=1e-3))
    assert Translator(average(run, find_snapshots(run, last=1))).translate(["one two"]) != [""]


def test_a_model_of_format_1_is_taken_to_know_single_sentences():
    translator = Translator.load(STORED / "format-1", "cpu")
    assert translator.model.spec.search.split_sentences is True
    assert translator.search(["One two. Five four."])[0][0].sentences == 2


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_a_stored_run_resumes_with_its_weights_optimizer_and_metrics(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    resume(copy, f"data.train={STORED / 'counting.tsv'}", "optimizer.lr=1e-9")
    before, after = checkpoint(run), checkpoint(copy)
    assert (before["global_step"], result(copy)["steps"]) == (40, 50)
    torch.testing.assert_close(after["state_dict"], before["state_dict"])
    assert {int(state["step"]) for state in after["optimizer_states"][0]["state"].values()} == {50}
    assert rows(copy)[: len(rows(run))] == rows(run)
    assert compare([copy])["groups"][0]["n"] == 1


@pytest.mark.parametrize("run", sorted(STORED.glob("result-*")), ids=lambda run: run.name)
def test_a_stored_result_is_compared_but_is_no_seed_of_todays_code(run, tmp_path):
    later = shutil.copytree(run, tmp_path / "later")
    config = (run / "config.yaml").read_text(encoding="utf-8").replace("seed: 1\n", "seed: 2\n", 1)
    (later / "config.yaml").write_text(config, encoding="utf-8")
    record = compare([run, later, STORED / "format-1"])
    [group] = record["groups"]
    assert group["test"]["chrf"]["values"] == [result(run)["test"]["chrf"]] * 2
    assert [point["step"] for point in group["runs"][0]["curve"]] == [20, 40, 50]
    assert [job["status"] for job in record["left_out"]] == ["unfinished"]
    (later / "result.json").write_text(json.dumps(result(run) | {"model_code": "0123456789"}))
    assert [group["n"] for group in compare([run, later])["groups"]] == [1, 1]


def test_a_stored_mixture_keeps_its_tags_its_scores_and_its_shares(tmp_path):
    run = shutil.copytree(STORED / "mixture-6", tmp_path / "run")
    stored, [group] = result(run)["by_corpus"], compare([run])["groups"]
    for name in ("counting", "synonyms"):
        lines = [json.loads(line) for line in (run / f"{name}.jsonl").read_bytes().splitlines()]
        found = Translator.load(run, "cpu").translate([line["source"] for line in lines], tags=name)
        assert found == [line["hypotheses"][0]["text"] for line in lines]
        assert group["by_corpus"][name]["score"]["values"] == [stored[name]["test"]["chrf"]]
    resume(run, f"data.root={STORED}", "trainer.max_steps=52")
    assert result(run)["steps"] == 52
    assert result(run)["by_corpus"]["synonyms"]["share"] == stored["synonyms"]["share"]
