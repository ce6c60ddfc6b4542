"""Real processes on the CPU, which connect on 127.0.0.1."""

import os
import random
import signal
import socket
import time

import psutil
import pytest
import torch
from omegaconf import OmegaConf

from interruptions import (
    AWKWARD,
    arguments,
    checkpoint,
    outcome,
    output,
    posix_only,
    refusal,
    rows,
    started,
    train,
    wait_for,
)
from seq2lab.errors import UserError
from seq2lab.training.distributed import choose_accelerator, launched_shape
from tiny import result

LONGER = [*AWKWARD, "trainer.max_steps=24", "trainer.val_check_interval=4", "callbacks=ema"]
LONGER += ["scheduler=plateau", "scheduler.patience=0"]
ALWAYS_SAVING = "trainer.checkpoint_minutes=0"
# On GPUs the default group is NCCL's, and talking in it makes the host wait for the device.
WATCHING = """
from lightning import Callback
from torch.distributed import group

class NoWaitBetweenSteps(Callback):
    def on_train_batch_end(self, *_):
        self.talks = group.WORLD._get_sequence_number_for_group()

    def on_train_batch_start(self, trainer, *_):
        assert trainer.global_step != 1 or self.talks == group.WORLD._get_sequence_number_for_group()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def finish(command, *launcher):
    with started(command, launcher) as process:
        said = output(process)
    assert (process.returncode, said.count("Test BLEU")) == (0, 1), said
    assert "Warning" not in said


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    finish(arguments(*LONGER, "trainer.devices=2", f"hydra.run.dir={folder}"))
    return outcome(folder)


@pytest.fixture
def counting(tmp_path):
    """A corpus that a tiny model half learns in a second, with sentences of very different lengths."""
    words = dict(zip(["one", "two", "three", "four"], ["un", "deux", "trois", "quatre"], strict=True))
    dice = random.Random(0)
    lines = [dice.choices(list(words), k=dice.randint(4, 9)) for _ in range(200)]
    corpus = tmp_path / "counting.tsv"
    corpus.write_text(
        "".join(f"{' '.join(line)}\t{' '.join(map(words.get, line))}\n" for line in lines), "utf-8"
    )
    return [f"data.train={corpus}", "data.held_out_size=7"]


def gradient(folder):
    """After one step, Adam's running mean is a tenth of the gradient."""
    state = checkpoint(folder)["optimizer_states"][0]["state"]
    return 10 * torch.cat([state[number]["exp_avg"].flatten() for number in sorted(state)])


def test_two_processes_have_the_gradient_and_bleu_of_one(counting, tmp_path):
    learnt = train(tmp_path / "learnt", "trainer.max_steps=40", "optimizer.lr=0.03", *counting)
    settings = [f"init_from={learnt}", "model.dropout=0", "trainer.max_steps=1", "optimizer.lr=1e-9"]
    settings += ["trainer.gradient_clip_val=null", *counting]
    # One step takes all the pairs, which have every length. In the second run they come in four parts.
    one, two = train(tmp_path / "one", *settings, "trainer.batch_size=200"), tmp_path / "two 中文=1"
    shape = ["trainer.batch_size=50", "trainer.devices=2", "trainer.accumulate_grad_batches=2"]
    finish(arguments(*settings, *shape, f"hydra.run.dir={two}"))

    assert 0 < result(one)["valid"]["bleu"] < 100 and gradient(one).norm() > 0.01
    assert (gradient(two) - gradient(one)).norm() < 1e-4 * gradient(one).norm()
    assert (two / "valid.hyp").read_bytes() == (one / "valid.hyp").read_bytes()
    assert result(two)["valid"] == result(one)["valid"]
    assert rows(two)[-1]["val/bleu"] == rows(one)[-1]["val/bleu"]
    for row, name in [(0, "train/loss"), (1, "val/loss")]:
        assert float(rows(two)[row][name]) == pytest.approx(float(rows(one)[row][name]), rel=1e-4)


@pytest.mark.slow
def test_two_processes_take_the_batches_by_tokens_that_accumulation_does(counting, tmp_path):
    settings = [*counting, "trainer.batch_size=null", "trainer.batch_tokens=300", "model.dropout=0"]
    settings += ["trainer.max_steps=null", "trainer.max_epochs=1", "model/output=copy", "tokenizer=bpe"]
    one, two = train(tmp_path / "one", *settings, "trainer.accumulate_grad_batches=2"), tmp_path / "two"
    (plugin := tmp_path / "watching.py").write_text(WATCHING, "utf-8")
    settings += [f"plugins=[{plugin}]", "+callbacks.own._target_=watching.NoWaitBetweenSteps"]
    finish(arguments(*settings, "trainer.devices=2", f"hydra.run.dir={two}"))

    assert result(one)["steps"] == result(two)["steps"] > 1
    assert result(one)["train_tokens"] == result(two)["train_tokens"]
    assert (gradient(two) - gradient(one)).norm() < 1e-3 * gradient(one).norm()


@posix_only
@pytest.mark.slow
def test_processes_listen_on_loopback_end_together_and_resume_exactly(unbroken, tmp_path):
    folder = tmp_path / "run"
    with started(
        arguments(*LONGER, "trainer.devices=2", ALWAYS_SAVING, f"hydra.run.dir={folder}")
    ) as process:
        wait_for(folder / "last.ckpt", process)
        first = psutil.Process(process.pid)
        first.suspend()
        sockets = [each for rank in (first, *first.children()) for each in rank.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        process.kill()
        assert "Traceback" not in output(process)  # which returns only when the other process has gone too
    with started(["train", f"resume={folder}"]) as process:
        wait_for(folder / "snapshots/step-00000012.safetensors", process)
        psutil.Process(process.pid).children()[0].kill()
        output(process)
    assert process.returncode != 0 and not (folder / "result.json").exists()
    finish(["train", f"resume={folder}"])
    assert outcome(folder) == unbroken


FAILING = """
import time
import lightning

class Failing(lightning.Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2 and trainer.global_rank == 1:
            raise ZeroDivisionError("only on the second node")
        if trainer.global_step == 2:
            time.sleep(600)  # as NCCL would wait for the other rank
"""


@pytest.mark.slow
def test_nodes_started_by_hand_all_end_and_show_the_error_of_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "failing.py").write_text(FAILING, encoding="utf-8")
    set_variables(monkeypatch, {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()})
    command = arguments(
        "trainer.num_nodes=2", "plugins=[failing.py]", "+callbacks.x._target_=failing.Failing"
    )
    with started(command, NODE_RANK="0") as first, started(command, NODE_RANK="1") as second:
        for process in (first, second):
            said = output(process)
            assert "On rank 1" in said and "ZeroDivisionError: only on the second node" in said
            assert process.returncode == 1
    assert len(list((tmp_path / "runs").iterdir())) == 1


@posix_only
@pytest.mark.slow
def test_srun_tasks_stop_together_and_go_on_under_torchrun(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_NUM_TASKS": "2", "MASTER_PORT": free_port()}
    tasks = [step | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
    command = arguments(*LONGER, ALWAYS_SAVING)
    with started(command, **tasks[0]) as first, started(command, **tasks[1]) as other:
        while not list(tmp_path.glob("runs/*/last.ckpt")):
            assert first.poll() is None, output(first)
            time.sleep(0.002)
        other.send_signal(signal.SIGTERM)
        assert (output(other), other.returncode) == ("", 0)
        assert "continue with" in output(first) and first.returncode == 143
    (folder,) = (tmp_path / "runs").iterdir()
    assert OmegaConf.load(folder / "config.yaml").trainer.devices == 2

    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    finish(["train", f"resume={folder}"], *torchrun, f"--master-port={free_port()}")
    assert outcome(folder) == unbroken


MASTER = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500}
TORCHRUN = MASTER | {"RANK": 5, "LOCAL_RANK": 1, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4}
SRUN = MASTER | {"SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NUM_NODES": 2, "SLURM_PROCID": 1}


@pytest.mark.parametrize(
    ("variables", "asked", "expected"),  # devices and nodes
    [
        (TORCHRUN, (1, 1), (4, 2)),
        (TORCHRUN, (4, 2), (4, 2)),
        (SRUN, (4, 1), (4, 2)),
        (MASTER | {"NODE_RANK": 2}, (2, 3), (2, 3)),
        ({"SLURM_NTASKS": 4, "SLURM_PROCID": 0}, (1, 1), (1, 1)),
        ({"SLURM_NTASKS": 4, "SLURM_PROCID": 0}, (4, 1), (4, 1)),
        (SRUN | {"SLURM_PTY_PORT": 1, "SLURM_PROCID": 0}, (1, 1), (1, 1)),
    ],
)
def test_a_setting_left_at_one_follows_the_launcher(monkeypatch, variables, asked, expected):
    set_variables(monkeypatch, variables)
    assert launched_shape(*asked) == expected


@pytest.mark.parametrize(
    ("variables", "asked", "message"),
    [
        (TORCHRUN, (2, 1), "torchrun started 4"),
        (TORCHRUN, (4, 3), "each of 2 nodes"),
        (SRUN | {"SLURM_STEP_NUM_TASKS": 3}, (1, 1), "--ntasks-per-node"),
        ({}, (1, 2), "MASTER_ADDR, MASTER_PORT and NODE_RANK"),
        (MASTER | {"NODE_RANK": 2}, (1, 2), "counts from 0"),
        (MASTER | {"NODE_RANK": 1}, (1, 1), "trainer.num_nodes is 1"),
        (MASTER | {"NODE_RANK": "one"}, (1, 2), "whole number"),
    ],
)
def test_settings_that_contradict_the_launcher(monkeypatch, variables, asked, message):
    set_variables(monkeypatch, variables)
    with pytest.raises(UserError, match=message):
        launched_shape(*asked)


def test_more_processes_than_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(UserError, match="this one sees 1"):
        choose_accelerator("auto", devices=2, nodes=1)


def test_a_port_in_use_is_refused_and_the_environment_restored(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        set_variables(monkeypatch, MASTER | {"MASTER_PORT": taken.getsockname()[1], "NODE_RANK": 0})
        before = dict(os.environ)
        assert "Choose another port" in refusal(train, tmp_path / "run", "trainer.num_nodes=2")
        assert os.environ.items() - before.items() <= {
            ("TORCH_CPP_LOG_LEVEL", "ERROR"),
            ("HYDRA_FULL_ERROR", "1"),
        }
