"""Sweeps on a machine that is said to have GPUs. No job trains: each notes its GPUs, and ends when told."""

import random
from collections import Counter

import pytest

from interruptions import arguments
from pretend_gpus import A100, P400, torch_sees
from seq2lab.config.command_line import read_command_line
from seq2lab.config.hydra_app import process_restored
from seq2lab.core.gpus import VISIBLE
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.sweeps.local_launcher import LocalLauncher
from seq2lab.sweeps.plan import plan_sweep
from seq2lab.sweeps.submitit_launcher import SubmititLauncher


@pytest.fixture(autouse=True)
def four_gpus(tmp_path, monkeypatch):
    monkeypatch.delenv(VISIBLE, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SweepJob, "prepare", lambda job: None)
    torch_sees(monkeypatch, [A100] * 4)


def planned(*overrides):
    with process_restored():
        return plan_sweep(read_command_line(arguments("-m", "trainer.accelerator=auto", *overrides)[1:]))


def busiest_moments(plan, monkeypatch, repeats=12):
    """The jobs on each GPU whenever every slot is taken. The jobs end in a random order."""
    running, moments, generator = [], [], random.Random(0)

    class Process:
        returncode = None

        def __init__(self, command, env, **_):
            self.gpus = env.get(VISIBLE, "unset").split(",")
            running.append(self)

        def poll(self):
            return self.returncode

    monkeypatch.setattr("seq2lab.sweeps.job_command.Popen", Process)
    jobs = plan.jobs * repeats
    for job in plan.jobs:
        job.path.mkdir(exist_ok=True)
    launcher = LocalLauncher(plan.options.get("n_jobs"), jobs)
    launcher.submit(jobs)
    for _ in jobs:
        list(launcher.poll())
        if len(running) == launcher.slots:
            moments.append(Counter(gpu for process in running for gpu in process.gpus))
        running.pop(generator.randrange(len(running))).returncode = 0
        list(launcher.poll())
    assert moments
    return moments


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], dict.fromkeys("0123", 1)),
        (["hydra/launcher=joblib"], dict.fromkeys("0123", 1)),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=8"], dict.fromkeys("0123", 2)),
        (["trainer.devices=2"], dict.fromkeys("0123", 1)),
        (["trainer.devices=auto"], dict.fromkeys("0123", 1)),
        (["trainer.accelerator=cpu"], {"unset": 1}),
        ([f"+hydra.job.env_set.{VISIBLE}=3"], {"3": 1}),
    ],
)
def test_each_gpu_has_its_share_at_every_moment(overrides, expected, monkeypatch):
    assert all(moment == expected for moment in busiest_moments(planned(*overrides), monkeypatch))


def test_only_visible_gpus_with_kernels_are_used(monkeypatch):
    monkeypatch.setenv(VISIBLE, "5, 2,GPU-8f6e")
    torch_sees(monkeypatch, [P400, A100, A100])
    assert busiest_moments(planned(), monkeypatch)[0] == {"2": 1, "GPU-8f6e": 1}


def test_submitit_on_this_machine_spreads_its_jobs_too(monkeypatch):
    plan, sent = planned("hydra/launcher=submitit_local", "hydra.launcher.gpus_per_node=2"), []

    def map_array(executor, task, jobs):
        sent.extend(job.environment[VISIBLE] for job in jobs)
        return [type("Handle", (), {"job_id": 1})() for _ in jobs]

    monkeypatch.setattr("submitit.AutoExecutor.map_array", map_array)
    SubmititLauncher("local", plan.options, 3).submit(plan.jobs * 3)
    assert sent == ["0,1", "2,3", "0,1"]
