"""What goes wrong gets a message with the way on, and destroys nothing."""

import errno
import os
import pickle
import shutil
from pathlib import Path

import pytest
import torch

from interruptions import AWKWARD, at_step, checkpoint, outcome, refusal, resume, signalled, train
from seq2lab.runs.folder import RunFolder
from seq2lab.training.module import Seq2SeqModule
from tiny import result


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("finished") / "run", *AWKWARD)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def flip_a_weight(path):
    content = path.read_bytes()
    weights = max(checkpoint(path.parent)["state_dict"].values(), key=torch.numel).numpy().tobytes()
    place = content.index(weights)
    path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "one bit": flip_a_weight,
    "another program's": lambda path: torch.save({"state_dict": {}, "global_step": 3}, path),
    "a tensor": lambda path: torch.save(torch.zeros(3), path),
    "incomplete": lambda path: torch.save({"seq2lab": {"format": 1}}, path),
    "code": lambda path: torch.save({"seq2lab": Payload(path.with_name("ran"))}, path),
    "code in a bare pickle": lambda path: path.write_bytes(pickle.dumps(Payload(path.with_name("ran")))),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_or_foreign_checkpoint(run, damage):
    DAMAGE[damage](run / "last.ckpt")
    before = contents(run)
    assert "is damaged, or is not a seq2lab checkpoint" in refusal(resume, run)
    assert contents(run) == before
    assert not (run / "ran").exists()


def test_checkpoint_of_a_later_format(run):
    torch.save({"seq2lab": {"format": 3}}, run / "last.ckpt")
    assert "Upgrade seq2lab" in refusal(resume, run)


@pytest.mark.parametrize("deleted", [["last.ckpt"], ["last.ckpt", "result.json"]])
def test_run_without_its_checkpoint_does_not_start_again_over_its_model(run, deleted):
    for name in deleted:
        (run / name).unlink()
    before = contents(run)
    assert "init_from=" in refusal(resume, run)
    assert contents(run) == before


def test_folder_without_a_run_or_with_a_damaged_config(run, tmp_path):
    assert "There is no run" in refusal(resume, tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
    (run / "config.yaml").write_text("seed: [", encoding="utf-8")
    assert "config.yaml is damaged" in refusal(resume, run)


def test_new_run_is_refused_a_used_folder(run):
    before = contents(run)
    assert "already holds a run" in refusal(train, run)
    assert contents(run) == before
    (run / "config.yaml").unlink()
    assert "would overwrite" in refusal(train, run)


def test_second_process_is_kept_out_of_the_folder(run):
    with RunFolder(run).lock():
        assert "Another process is training" in refusal(resume, run)


def test_changed_corpus_is_noticed_and_a_moved_one_accepted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "".join(f"I have {n} cats.\tJ'ai {n} chats.\n" for n in range(40))
    corpus = tmp_path / "语料 a=b.tsv"
    corpus.write_text(text, encoding="utf-8")
    with signalled(2):
        train(tmp_path / "run", f"data.train={corpus.name}")
    monkeypatch.chdir(tmp_path / "run")
    corpus.write_text(text.replace("chats", "chiens", 1), encoding="utf-8")
    assert "The corpus has changed" in refusal(resume, ".")
    Path("copy.tsv").write_text(text, encoding="utf-8")
    assert result(resume(Path(), "data.train=copy.tsv"))["steps"] == 4


def test_full_disk_leaves_the_last_checkpoint(finished, tmp_path, monkeypatch):
    folder, fsync = tmp_path / "run", os.fsync

    def no_room_for_a_checkpoint(descriptor):
        if list(folder.glob(".last.ckpt.*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with at_step(5, lambda: monkeypatch.setattr(os, "fsync", no_room_for_a_checkpoint)):
        message = refusal(train, folder, *AWKWARD)
    monkeypatch.undo()
    assert "No space left" in message and "resume=" in message
    assert checkpoint(folder)["global_step"] == 4
    assert not list(folder.glob("*.partial"))
    assert outcome(resume(folder)) == outcome(finished)


def test_non_finite_loss_leaves_the_last_checkpoint_and_names_the_way_on(tmp_path, monkeypatch):
    folder, step = tmp_path / "run", Seq2SeqModule.training_step

    def poisoned(self, batch):
        found = step(self, batch)
        return found | {"loss": found["loss"] * torch.nan}

    with at_step(6, lambda: monkeypatch.setattr(Seq2SeqModule, "training_step", poisoned)):
        message = refusal(train, folder, *AWKWARD, "trainer.checkpoint_minutes=0")
    monkeypatch.undo()
    assert "stopped being finite by step 7" in message
    assert checkpoint(folder)["global_step"] == 6
    advice = message.split()[-1]
    assert advice == "optimizer.lr=0.0067"
    assert result(resume(folder, advice))["steps"] == 12


def fill_a_gpu():
    raise torch.OutOfMemoryError


@pytest.mark.parametrize("run_out", [fill_a_gpu, lambda: torch.empty(2**60)], ids=["gpu", "cpu"])
def test_a_full_device_is_answered_with_smaller_batches_of_the_same_step(run_out, tmp_path):
    with at_step(5, run_out):
        advice = refusal(train, tmp_path / "run", *AWKWARD).split()[-2:]
    assert advice == ["trainer.batch_size=2", "trainer.accumulate_grad_batches=4"]
    assert result(resume(tmp_path / "run", *advice))["steps"] == 12


def test_with_one_pair_at_a_time_the_advice_is_not_a_smaller_batch(tmp_path):
    with at_step(1, fill_a_gpu):
        said = refusal(train, tmp_path / "run", "trainer.batch_size=1")
    assert "model.hidden_size" in said and "batch_size" not in said
