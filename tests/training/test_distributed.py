"""Real processes on the CPU, which meet on 127.0.0.1."""

import os
import random
import signal
import socket
import subprocess

import pytest
import torch
from omegaconf import OmegaConf

from interruptions import (
    AWKWARD,
    arguments,
    at_step,
    checkpoint,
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
from seq2lab.cli.main import main
from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.training.cluster import assemble
from seq2lab.training.launch import Place, find_place
from tiny import result

LONGER = [*AWKWARD, "trainer.max_steps=24", "trainer.val_check_interval=8"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return outcome(train(tmp_path_factory.mktemp("unbroken") / "run", *LONGER, "trainer.devices=2"))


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


def test_multirun_on_two_processes_has_the_gradient_and_bleu_of_one(counting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learnt = train(tmp_path / "learnt", "trainer.max_steps=40", "optimizer.lr=0.03", *counting)
    settings = [f"init_from={learnt}", "model.dropout=0", "trainer.max_steps=1", "optimizer.lr=1e-9"]
    settings += ["trainer.gradient_clip_val=null", *counting]
    # One step takes all 186 pairs, which have every length. In the second job they come in four parts.
    one = train(tmp_path / "one", *settings, "trainer.batch_size=200")
    sweep = ["trainer.batch_size=100", "trainer.devices=2", "trainer.accumulate_grad_batches=1,2", "-m"]
    environment = dict(os.environ)
    main(arguments(*settings, *sweep))

    assert os.environ == environment and not torch.distributed.is_initialized()
    (folder,) = (tmp_path / "runs").iterdir()
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["0", "1", "sweep.json"]
    assert 0 < result(one)["valid"]["bleu"] < 100 and gradient(one).norm() > 0.01
    for two in (folder / "0", folder / "1"):
        assert (gradient(two) - gradient(one)).norm() < 1e-4 * gradient(one).norm()
        assert (two / "valid.hyp").read_bytes() == (one / "valid.hyp").read_bytes()
        assert result(two)["valid"] == result(one)["valid"]
        assert rows(two)[-1]["val/bleu"] == rows(one)[-1]["val/bleu"]
        for row, name in [(0, "train/loss"), (1, "val/loss")]:
            assert float(rows(two)[row][name]) == pytest.approx(float(rows(one)[row][name]), rel=1e-4)


@posix_only
def test_killing_either_process_ends_both_and_the_run_resumes_exactly(unbroken, tmp_path, monkeypatch):
    folder = tmp_path / "run"
    settings = [*LONGER, "trainer.devices=2", "trainer.checkpoint_minutes=0", f"hydra.run.dir={folder}"]
    with started(arguments(*settings)) as process:
        wait_for(folder / "last.ckpt", process)
        process.kill()
        said = output(process)
    assert said.count("Run folder") == 1
    assert said.splitlines()[-1].startswith("Training ")

    workers, popen = [], subprocess.Popen.__init__

    def noted(self, command, **options):
        popen(self, command, **options)
        workers.append(self)

    monkeypatch.setattr(subprocess.Popen, "__init__", noted)
    with at_step(15, lambda: workers[0].kill()):
        message = refusal(resume, folder)
    assert "Another process of this run has died" in message and "resume=" in message
    monkeypatch.undo()
    assert outcome(resume(folder)) == unbroken


def test_two_nodes_started_by_hand(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_variables(monkeypatch, {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "NODE_RANK": 0})
    command = arguments(*LONGER, "trainer.num_nodes=2")
    with started(command, NODE_RANK="1") as other:
        main(command)
        assert (output(other), other.returncode) == ("", 0)
    (folder,) = (tmp_path / "runs").iterdir()
    assert outcome(folder) == unbroken


@posix_only
def test_srun_tasks_stop_together_and_go_on_under_torchrun(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        step = {"SLURM_JOB_ID": 7, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NUM_NODES": 1, "SLURM_PROCID": 0}
        set_variables(patch, step | {"MASTER_PORT": free_port()})
        with started(arguments(*LONGER), SLURM_PROCID="1", SLURM_LOCALID="1") as other:
            with signalled(11, signal.SIGTERM):
                main(arguments(*LONGER))
            assert (output(other), other.returncode) == ("", 0)
    (folder,) = (tmp_path / "runs").iterdir()
    assert OmegaConf.load(folder / "config.yaml").trainer.devices == 2
    assert checkpoint(folder)["global_step"] == 11

    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    with started(["train", f"resume={folder}"], [*torchrun, f"--master-port={free_port()}"]) as process:
        said = output(process)
    assert (process.returncode, said.count("Test BLEU")) == (0, 1), said
    assert outcome(folder) == unbroken


MASTER = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": 29500}
TORCHRUN = MASTER | {"RANK": 5, "LOCAL_RANK": 1, "WORLD_SIZE": 8, "LOCAL_WORLD_SIZE": 4}
SRUN = MASTER | {"SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NUM_NODES": 2, "SLURM_PROCID": 1}


@pytest.mark.parametrize(
    ("variables", "asked", "expected"),  # devices and nodes; then rank, devices, nodes, starts_others
    [
        (TORCHRUN, (1, 1), (5, 4, 2, False)),
        (TORCHRUN, (4, 2), (5, 4, 2, False)),
        (SRUN, (4, 1), (4, 4, 2, True)),
        (MASTER | {"NODE_RANK": 2}, (2, 3), (4, 2, 3, True)),
        ({"SLURM_NTASKS": 4, "SLURM_PROCID": 0}, (1, 1), (0, 1, 1, False)),
        ({"SLURM_NTASKS": 4, "SLURM_PROCID": 0}, (4, 1), (0, 4, 1, True)),
        (SRUN | {"SLURM_PTY_PORT": 1, "SLURM_PROCID": 0}, (1, 1), (0, 1, 1, False)),
    ],
)
def test_places(monkeypatch, variables, asked, expected):
    set_variables(monkeypatch, variables)
    place = find_place(*asked)
    assert (place.rank, place.devices, place.nodes, place.starts_others) == expected


@pytest.mark.parametrize(
    ("variables", "asked", "message"),
    [
        (TORCHRUN, (2, 1), "torchrun started 4"),
        (TORCHRUN, (4, 3), "torchrun runs on 2"),
        (SRUN | {"SLURM_STEP_NUM_TASKS": 3}, (1, 1), "--ntasks-per-node"),
        ({}, (1, 2), "MASTER_ADDR, MASTER_PORT and NODE_RANK"),
        (MASTER | {"NODE_RANK": 2}, (1, 2), "from 0 to 1"),
        (MASTER | {"NODE_RANK": 1}, (1, 1), "trainer.num_nodes is 1"),
        (MASTER | {"NODE_RANK": "one"}, (1, 2), "whole number"),
    ],
)
def test_settings_that_contradict_the_launcher(monkeypatch, variables, asked, message):
    set_variables(monkeypatch, variables)
    with pytest.raises(UserError, match=message):
        find_place(*asked)


def test_more_processes_than_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    place = Place(devices=2, starts_others=True)
    with pytest.raises(UserError, match="this one has 1"), assemble(Job({}, "", ""), place, "auto", None):
        pass


def test_port_in_use(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        set_variables(monkeypatch, MASTER | {"MASTER_PORT": taken.getsockname()[1], "NODE_RANK": 0})
        assert "Choose another MASTER_PORT" in refusal(train, tmp_path / "run", "trainer.num_nodes=2")
