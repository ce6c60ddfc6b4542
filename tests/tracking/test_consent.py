"""Consent to upload, the entity and the project come from the user, and never from a stored config."""

import json
import shutil

import pytest

import seq2lab
from interruptions import STORED, resume, train
from seq2lab.cli.main import main
from seq2lab.runs.folder import RunFolder
from wandb_records import KEY, received, stand_in

server = pytest.fixture(stand_in, name="server", autouse=True)
THEIRS = {"mode": "online", "entity": "them", "project": "theirs"}
USUAL = {"mode": "auto", "entity": None, "project": None}
TYPED = [f"logger.{key}={value}" for key, value in THEIRS.items()]


def destination(folder):
    logger = RunFolder(folder).read_config()["logger"]
    return {key: logger[key] for key in THEIRS}


def identity(folder):
    return json.loads((folder / "wandb/run.json").read_bytes())


@pytest.fixture
def theirs(server, tmp_path):
    """Nobody is logged in yet, so it is offline."""
    return train(tmp_path / "theirs", "logger=wandb", "trainer.max_steps=1", *TYPED)


@pytest.fixture
def mine(tmp_path):
    lines = (STORED / "counting.tsv").read_text(encoding="utf-8").splitlines()
    (tmp_path / "mine.tsv").write_text("".join(f"secret {line}\n" for line in lines), encoding="utf-8")
    return f"data.train={tmp_path / 'mine.tsv'}"


def test_my_data_on_their_config_sends_no_text_and_nothing_to_them(
    theirs, mine, server, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    main(["train", "--config-path", str(theirs), "data=files", mine, "hydra.run.dir=new"])
    assert b"upsertBucket" in received(server)
    assert b"secret" not in received(server) and b"theirs" not in received(server)
    assert "add: logger.entity=them logger.project=theirs logger.mode=online" in capsys.readouterr().err

    monkeypatch.delenv("WANDB_API_KEY")
    run = seq2lab.train(f"--config-path={theirs}", mine, "logger.project=mine", "hydra.run.dir=python")
    assert destination(run.folder) == USUAL | {"project": "mine"}
    main(["train", "--config-path", str(theirs), "-m", "seed=1", mine, TYPED[0], "hydra.sweep.dir=sweep"])
    assert destination(tmp_path / "sweep/0") == USUAL | {"mode": "online"}


def test_a_moved_run_keeps_all_and_a_copy_keeps_nothing(theirs, tmp_path):
    first = identity(theirs)["id"]
    copy = resume(shutil.copytree(theirs, tmp_path / "copy"))
    assert destination(copy) == USUAL
    assert identity(copy)["id"] != first and identity(copy)["project"] == "seq2lab"

    moved = resume(theirs.rename(tmp_path / "moved"), "trainer.max_steps=2")
    assert (destination(moved), identity(moved)["id"]) == (THEIRS, first)
    resume(moved, "logger.project=other")
    assert identity(moved)["id"] != first and identity(moved)["project"] == "other"


def test_a_run_of_0_6_0_keeps_all_in_its_own_folder_alone(theirs, tmp_path):
    old = {"id": "old", "project": "theirs", "entity": "them"}
    (theirs / "wandb/run.json").write_text(json.dumps(old), encoding="utf-8")
    copy = resume(shutil.copytree(theirs, tmp_path / "copy"))
    assert destination(copy) == USUAL and identity(copy)["id"] != "old"
    assert (destination(resume(theirs)), identity(theirs)["id"]) == (THEIRS, "old")


def test_a_run_without_a_checkpoint_keeps_nothing_for_other_data(theirs, mine):
    for name in ("last.ckpt", "result.json", "metrics.csv", "identity.json"):
        (theirs / name).unlink()
    resume(theirs, mine)
    assert (destination(theirs), identity(theirs)["project"]) == (USUAL, "seq2lab")


def test_neither_init_from_nor_the_described_command_has_them(theirs, tmp_path, capsys):
    assert destination(train(tmp_path / "tuned", f"init_from={theirs}", "logger=wandb")) == USUAL
    capsys.readouterr()
    main(["describe", str(theirs)])
    assert "logger" not in capsys.readouterr().out
