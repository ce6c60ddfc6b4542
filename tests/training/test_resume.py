"""A stopped run, resumed, ends exactly as an unbroken one does."""

import random
import shutil
import signal
import time

import pytest

from interruptions import (
    AWKWARD,
    Crash,
    arguments,
    at_step,
    checkpoint,
    crashed,
    outcome,
    output,
    posix_only,
    refusal,
    resume,
    rows,
    signalled,
    started,
    train,
    wait_for,
)
from seq2lab.core.commands import command
from seq2lab.training.checkpoints import AtomicCheckpointIO
from tiny import result
from wandb_records import read_run

# At this rate the weights stay as they are, so only the first validation is progress.
STALLING = [*AWKWARD, "optimizer.lr=1e-30", "trainer.val_check_interval=2", "trainer.patience=2"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken") / "run", *AWKWARD)


def test_signals_before_at_and_after_validations_lose_no_step(unbroken, tmp_path, capsys):
    folder = tmp_path / "run"
    with signalled(1):
        train(folder, *AWKWARD)
    for step, number in [(3, signal.SIGINT), (4, signal.SIGTERM), (5, signal.SIGINT), (12, signal.SIGTERM)]:
        with signalled(step, number):
            resume(folder)
        assert checkpoint(folder)["global_step"] == step
        assert f"continue with: {command('seq2lab', 'train')} " in capsys.readouterr().err
    assert outcome(resume(folder)) == outcome(unbroken)


def test_crashes_before_the_first_checkpoint_and_between_later_ones(unbroken, tmp_path):
    folder = tmp_path / "run"
    with crashed(4):
        train(folder, *AWKWARD)
    assert not (folder / "last.ckpt").exists()
    with crashed(8):
        resume(folder)
    assert (checkpoint(folder)["global_step"], rows(folder)[-1]["step"]) == (4, "6")
    with (folder / "metrics.csv").open("ab") as file:
        file.write(b"7,0.\0\0")
    assert outcome(resume(folder)) == outcome(unbroken)


@pytest.mark.parametrize("survived", [0, 1])
def test_crash_after_a_validation_but_before_its_checkpoint(unbroken, tmp_path, monkeypatch, survived):
    write, calls = AtomicCheckpointIO.save_checkpoint, iter(range(9))

    def write_or_crash(self, *given, **options):
        if next(calls) == survived:
            raise Crash
        write(self, *given, **options)

    monkeypatch.setattr(AtomicCheckpointIO, "save_checkpoint", write_or_crash)
    with pytest.raises(Crash):
        train(tmp_path / "run", *AWKWARD)
    assert outcome(resume(tmp_path / "run")) == outcome(unbroken)


def test_second_ctrl_c_stops_at_once_and_keeps_the_last_checkpoint(tmp_path):
    def twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    before = signal.getsignal(signal.SIGINT)
    with at_step(6, twice), pytest.raises(SystemExit, match="130"):
        train(tmp_path / "run", *AWKWARD)
    assert checkpoint(tmp_path / "run")["global_step"] == 4
    assert signal.getsignal(signal.SIGINT) is before


@posix_only
def test_real_sigterm_and_kill(tmp_path):
    settings = [*AWKWARD, "trainer.max_steps=40", "trainer.val_check_interval=10"]
    folder, dice = tmp_path / "run", random.Random(0)
    command = arguments(*settings, "trainer.checkpoint_minutes=0", f"hydra.run.dir={folder}")
    for number, sign in [
        (signal.SIGKILL, "last.ckpt"),
        (signal.SIGTERM, "snapshots/step-00000020.safetensors"),
    ]:
        with started(command) as process:
            wait_for(folder / sign, process)
            time.sleep(dice.uniform(0, 0.03))
            process.send_signal(number)
            assert "Traceback" not in output(process)
        assert process.returncode == (-9 if number == signal.SIGKILL else 143)
        command = ["train", f"resume={folder}"]
    assert outcome(resume(folder)) == outcome(train(tmp_path / "unbroken", *settings))


def test_moved_folder_with_an_awkward_name_from_another_directory(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with signalled(6):
        train("my runs/实验 lr=1", *AWKWARD)
    (tmp_path / "elsewhere").mkdir()
    moved = (tmp_path / "my runs/实验 lr=1").rename(tmp_path / "别处 [a=1], it's")
    monkeypatch.chdir(tmp_path / "elsewhere")
    resume(f"../{moved.name}")
    assert outcome(moved) == outcome(unbroken)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_wandb_run_goes_on_under_its_id_and_name(tmp_path):
    with signalled(5):
        train(tmp_path / "first", *AWKWARD, "logger=wandb", "logger.mode=offline")
    folder = resume((tmp_path / "first").rename(tmp_path / "second"))
    run = read_run(folder)
    assert (run.ids[0], run.name, run.exit_code) == (run.id, "first", 0)
    assert len(list(folder.glob("wandb/offline-run-*"))) == 2
    assert [step for step, _ in run.curve("val/bleu")] == [4, 8, 12]


def test_finished_run_trains_no_further_unless_lengthened(unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    assert outcome(resume(folder)) == outcome(unbroken)
    assert "cannot end at step 8" in refusal(resume, folder, "trainer.max_steps=8")
    assert (folder / "config.yaml").read_bytes() == (unbroken / "config.yaml").read_bytes()
    assert result(resume(folder, "trainer.max_steps=14"))["steps"] == 14
    assert result(resume(folder, "trainer.max_epochs=3"))["steps"] == 15  # 40 pairs, 8 a step
    assert rows(folder)[: len(rows(unbroken))] == rows(unbroken)


def test_patience_is_remembered_and_a_lengthened_run_gets_it_anew(tmp_path):
    folder = tmp_path / "run"
    with signalled(5):
        train(folder, *STALLING)
    assert result(resume(folder))["steps"] == 6
    assert result(resume(folder))["steps"] == 6
    assert result(resume(folder, "trainer.max_steps=20"))["steps"] == 10
    assert result(resume(folder))["steps"] == 10


def test_batch_size_may_be_traded_for_accumulation(tmp_path):
    settings = [*AWKWARD, "model.dropout=0", "loss.scheduled_sampling=0"]
    folder = tmp_path / "run"
    with signalled(5):
        train(folder, *settings)
    resume(folder, "trainer.batch_size=2", "trainer.accumulate_grad_batches=4")
    losses = [
        [float(row["train/loss"] or row["val/loss"]) for row in rows(each)]
        for each in (folder, train(tmp_path / "unbroken", *settings))
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_the_first_command_may_be_repeated_but_not_changed(unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    assert outcome(resume(folder, *arguments(*AWKWARD)[1:])) == outcome(unbroken)
    for override, cause in [
        ("seed=7", "keeps its seed"),
        ("model/attention=dot", "keeps its model.attention, which is concat"),
        ("trainer.batch_size=5", "from 8 to 10"),
        ("data.split_seed=1", "corpus has changed"),
        (f"hydra.run.dir={tmp_path / 'other'}", "its own folder"),
        ("trainer.max_step=9", "trainer.max_steps?"),
    ]:
        assert cause in refusal(resume, folder, override)
    assert (folder / "config.yaml").read_bytes() == (unbroken / "config.yaml").read_bytes()
