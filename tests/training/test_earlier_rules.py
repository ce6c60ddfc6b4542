"""Runs and sweeps of 0.3.0 keep the split that they had.

That release wrote stored/sweep-1 with SWEEP and two seeds, and was stopped in the second job. The corpus,
stored/synonyms.tsv, is synthetic. It has shared targets, metadata, and too many pairs that fail the filters.
The first job's weights were removed, and the corpus's path was made relative.
"""

import json
import shutil

import yaml

from interruptions import STORED, checkpoint, refusal, resume
from seq2lab.analysis.comparison import compare
from seq2lab.cli.main import main
from seq2lab.config.command_line import read_command_line
from seq2lab.config.hydra_app import process_restored
from seq2lab.data.overlap import LEAKS
from seq2lab.sweeps.plan import plan_sweep
from tiny import result, train

CORPUS = f"data.train={STORED / 'synonyms.tsv'}"
SETTINGS = ["data=files", CORPUS, "data.source_lang=en", "data.target_lang=fr", "data.held_out_size=4"]
SETTINGS += ["tokenizer=word", "model.hidden_size=4", "validation.snapshots=0"]
NEW = [*SETTINGS, "validation.check_metrics=false"]  # the sentences are short
SWEEP = ["train", "-m", *SETTINGS, "trainer.max_steps=4", "trainer.batch_size=8", "trainer.accelerator=cpu"]
SWEEP += ["search.beam_size=2", "validation.maps=0", "logger=csv"]
FINISHED = STORED / "sweep-1" / "0"


def repeat(run, folder, *overrides):
    main(
        ["train", "--config-path", str(run), "--config-name", "config", *overrides, f"hydra.run.dir={folder}"]
    )
    return folder


def config(run):
    return yaml.safe_load((run / "config.yaml").read_bytes())


def test_a_sweep_continues_and_grows_on_its_old_split(tmp_path):
    sweep = shutil.copytree(STORED / "sweep-1", tmp_path / "sweep")
    assert checkpoint(sweep / "1")["global_step"] == 2
    command = [*SWEEP, f"hydra.sweep.dir={sweep}"]
    assert "has data.overlap_by=source" in refusal(main, [*command, "seed=1,2", "data.overlap_by=both_sides"])
    for seeds in ("seed=1,2", "seed=1,2,3"):
        main([*command, seeds])
    assert {result(sweep / job)["corpus_hash"] for job in "012"} == {result(FINISHED)["corpus_hash"]}
    record = compare([sweep], metric="chrf")
    assert [(group["label"], group["n"]) for group in record["groups"]] == [("base", 3)]
    assert "some began under 0.3.0" in " ".join(record["notes"])
    # Outside a sweep, nothing says that the runs are meant as seeds.
    alone = [shutil.copytree(sweep / job, tmp_path / job) for job in "02"]
    assert "code that may differ" in " ".join(compare(alone, metric="chrf")["notes"])
    other = shutil.copytree(FINISHED, sweep / "2", dirs_exist_ok=True, ignore=lambda *_: ["config.yaml"])
    (other / "identity.json").unlink()
    (other / "result.json").write_text(json.dumps(result(other) | {"model_code": "edited"}), encoding="utf-8")
    assert [group["n"] for group in compare([sweep], metric="chrf")["groups"]] == [1, 1, 1]


def test_a_run_resumes_and_repeats_on_its_old_split_which_a_new_run_does_not_have(tmp_path):
    resumed = resume(shutil.copytree(STORED / "sweep-1" / "1", tmp_path / "resumed"), CORPUS)
    again = repeat(FINISHED, tmp_path / "again", CORPUS, "seed=3")
    for run in (resumed, again):
        assert result(run)["corpus_hash"] == result(FINISHED)["corpus_hash"]
        assert config(run)["validation"]["whole_lines"]

    assert "default filters would drop" in refusal(lambda: train(tmp_path / "new", *NEW, data=[]))
    new = train(tmp_path / "new", *NEW, "data.max_ratio=6", data=[])
    assert result(new)["pairs"]["dropped"].keys() == {"length ratio", "markup", LEAKS[1]}
    record = compare([FINISHED, new], pool_code=True, metric="chrf")
    assert [group["settings"]["data.overlap_by"] for group in record["groups"]] == ["source", "both_sides"]
    assert "“base” may have trained on test sentences" in " ".join(record["notes"])


def test_a_new_run_is_a_seed_of_an_old_one_only_if_the_rules_made_no_difference(tmp_path):
    same_text = ["data.max_ratio=6", "data.overlap_by=source", "data.drop_markup=false"]
    new = train(tmp_path / "new", *NEW, *same_text, "seed=2", data=[])
    assert (config(new)["trainer"]["micro_batch_tokens"], config(new)["validation"]["whole_lines"]) == (
        "auto",
        False,
    )
    assert [group["n"] for group in compare([FINISHED, new], pool_code=True, metric="chrf")["groups"]] == [2]
    (new / "result.json").write_text(json.dumps(result(new) | {"split_lines": 1}), encoding="utf-8")
    labels = [group["label"] for group in compare([FINISHED, new], pool_code=True, metric="chrf")["groups"]]
    assert labels == ["base", "split_sentences=auto validation.whole_lines=false"]


def test_a_group_is_chosen_on_top_of_a_stored_config_or_refused(tmp_path):
    choices = [
        "logger=wandb",
        "logger.mode=disabled",
        "model/attention=dot",
        "model/encoder=gru",
        "data=files",
    ]
    first = repeat(FINISHED, tmp_path / "first", CORPUS, *choices)
    second = config(repeat(first, tmp_path / "second", "logger=csv", "tokenizer=char"))
    assert (config(first)["logger"]["name"], second["logger"]) == ("wandb", {"name": "csv"})
    assert (second["model"]["attention"], second["tokenizer"]["name"]) == (
        {"name": "dot", "scaled": True},
        "char",
    )
    assert (second["model"]["encoder"]["name"], second["data"]["held_out_size"]) == ("gru", 4)
    for choice in ("experiment=textbook", "data=phrasebook", "model/decoder=plain"):
        assert f"{choice} cannot be chosen on top" in refusal(repeat, first, tmp_path / "third", choice)


def test_a_transformer_in_an_old_sweep_keeps_the_old_defaults(tmp_path):
    def planned(folder, *overrides):
        halves = ["model/encoder=transformer", "model/decoder=transformer"]
        with process_restored():
            [job] = plan_sweep(
                read_command_line([*SWEEP[1:], *halves, *overrides, f"hydra.sweep.dir={folder}"])
            ).jobs
        optimizer = job.config["optimizer"]
        return optimizer["lr"], optimizer["warmup_steps"], job.config["model"]["encoder"]["layers"]

    old = shutil.copytree(STORED / "sweep-1", tmp_path / "old")
    assert planned(old) == (0.002, 100, 2)
    assert planned(old, "optimizer.warmup_steps=400", "model.layers=3") == (0.002, 400, 3)
    assert planned(tmp_path / "new")[1:] == (400, 3)
