"""Sweeps whose jobs are real processes: at once, on two ranks, and through submitit.

Scripts stand in for SLURM's commands.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import joblib
import psutil
import pytest

from interruptions import arguments, checkpoint, outcome, output, posix_only, refusal, started, train
from seq2lab.cli.main import main
from seq2lab.config.files import compose
from seq2lab.runs.folder import RunFolder
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.sweeps.local_launcher import LocalLauncher
from seq2lab.sweeps.submitit_task import Task
from tiny import result

pytestmark = posix_only


def sweep(folder, *overrides):
    main(arguments("-m", *overrides, f"hydra.sweep.dir={folder}"))


@contextmanager
def meanwhile(script):
    """Run `script(until)` beside the block. `until(find)` waits for what `find` returns."""
    over = threading.Event()

    def until(find):
        deadline = time.monotonic() + 300
        while not (found := find()):
            assert not over.wait(0.05), "the sweep ended first"
            if time.monotonic() > deadline:
                os.kill(os.getpid(), signal.SIGTERM)
        return found

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(script, until)
        future.add_done_callback(
            lambda _: future.exception() and not over.is_set() and os.kill(os.getpid(), signal.SIGTERM)
        )
        try:
            yield future
        finally:
            over.set()
    future.result()


def process_of(job):
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if f"resume={job}" in child.cmdline():
                return child


@pytest.mark.slow
def test_joblib_outlives_a_killed_job_and_stops_cleanly(tmp_path):
    folder = tmp_path / "sweep"

    def kill_one_then_stop(until):
        until(lambda: process_of(folder / "0")).kill()
        last = until(lambda: process_of(folder / "2"))
        until(lambda: (folder / "1/result.json").exists() and (folder / "2/last.ckpt").exists())
        os.kill(os.getpid(), signal.SIGTERM)
        return last

    options = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "trainer.val_check_interval=4"]
    with meanwhile(kill_one_then_stop) as script, pytest.raises(SystemExit) as stop:
        sweep(folder, "trainer.max_steps=3,4,1000000", "trainer.patience=null", *options)
    assert stop.value.code == 128 + signal.SIGTERM
    assert not script.result().is_running()
    assert [path.parent.name for path in folder.glob("*/failure.txt")] == ["0"]
    assert "killed" in (folder / "0/failure.txt").read_text(encoding="utf-8")
    assert checkpoint(folder / "2")["global_step"] >= 4
    assert "Test BLEU" in (folder / "1/log.txt").read_text(encoding="utf-8")
    assert outcome(folder / "1") == outcome(train(tmp_path / "alone"))


@pytest.mark.parametrize(
    ("n_jobs", "planned", "expected"), [(-1, 12, (8, 1)), (-1, 4, (4, 2)), (3, 12, (3, 2)), (16, 12, (12, 1))]
)
def test_eight_cores_are_shared_out(monkeypatch, n_jobs, planned, expected):
    monkeypatch.delenv("OMP_NUM_THREADS")
    for module in (joblib, joblib._parallel_backends):
        monkeypatch.setattr(module, "cpu_count", lambda: 8)
    launcher = LocalLauncher(
        n_jobs, [SweepJob(compose(["trainer.accelerator=cpu"]), "", Path(), {})] * planned
    )
    assert (launcher.slots, launcher.threads) == expected


@pytest.mark.slow
def test_submitit_saves_before_it_requeues(tmp_path):
    job = tmp_path / "sweep/0"

    def warn_then_stop(until):
        first = until(lambda: process_of(job))
        until(lambda: RunFolder(job).last_step())
        for process in (first, first.parent()):  # SLURM warns every process
            process.send_signal(signal.SIGUSR2)
        until(lambda: not first.is_running())
        second = until(lambda: process_of(job))
        os.kill(os.getpid(), signal.SIGTERM)
        return second

    endless = [
        "trainer.val_check_interval=1000000",
        "trainer.max_steps=1000000",
        "trainer.log_every_n_steps=1",
    ]
    with meanwhile(warn_then_stop) as script, pytest.raises(SystemExit) as stop:
        sweep(job.parent, "hydra/launcher=submitit_local", *endless)
    assert stop.value.code == 128 + signal.SIGTERM
    assert not script.result().is_running() and not (job / "failure.txt").exists()
    assert checkpoint(job)["global_step"] > 0


@pytest.mark.slow
def test_submitit_tells_a_finished_job_from_a_killed_one(tmp_path):
    with meanwhile(lambda until: until(lambda: process_of(tmp_path / "1")).kill()):
        said = refusal(sweep, tmp_path, "hydra/launcher=submitit_local", "seed=1,2")
    assert "1 of the jobs failed" in said and "seed=2: Its process was killed" in said
    assert result(tmp_path / "0")["steps"] == 4


def test_at_the_time_limit_a_further_rank_ends_without_an_error(tmp_path, monkeypatch):
    """srun could otherwise kill rank 0 before it had requeued."""
    for name, value in {"SUBMITIT_EXECUTOR": "slurm", "SLURM_JOB_ID": "7", "SLURM_PROCID": "1"}.items():
        monkeypatch.setenv(name, value)
    warned = ["sh", "-c", "while kill -USR2 $PPID; do sleep 0.05; done"]
    command = SimpleNamespace(start=lambda to_log: subprocess.Popen(warned), folder=RunFolder(tmp_path))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGUSR2, signal.SIGTERM)}
    try:
        assert Task()(command) == -signal.SIGTERM
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@pytest.mark.parametrize("is_reaped", [True, False])
def test_a_job_ends_when_its_sweep_is_killed(is_reaped):
    job = "import time; from seq2lab.sweeps.job_command import Path, RunFolder, as_job_of_sweep\n"
    job += "with as_job_of_sweep(RunFolder(Path())): print(flush=True); time.sleep(20)"
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        variables = os.environ | {"SEQ2LAB_STARTED_BY": str(parent.pid)}
        with subprocess.Popen([sys.executable, "-c", job], env=variables, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            assert process.poll() is None
            parent.kill()
            if is_reaped:
                parent.wait()
            assert process.wait() == -signal.SIGTERM


@pytest.mark.slow
def test_under_srun_all_ranks_train_each_job(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    step = {"JOB_ID": "7", "STEP_NUM_TASKS": "2", "STEP_NODELIST": "localhost", "PROCID": "0", "LOCALID": "0"}
    for name, value in [("MASTER_PORT", port), *((f"SLURM_{name}", value) for name, value in step.items())]:
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    command = arguments("-m", "trainer.max_steps=2", "model.layers=0,1")
    with started(command, SLURM_PROCID="1", SLURM_LOCALID="1") as second:
        assert "1 of the jobs failed" in refusal(main, command)
        assert (output(second), second.returncode) == ("", 0)
    (folder,) = (tmp_path / "runs").iterdir()
    assert RunFolder(folder / "1").read_config()["trainer"]["devices"] == 2
    assert result(folder / "1")["steps"] == 2


def test_slurm_gets_one_array_which_a_stop_cancels(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = [
        tmp_path / "sweep",
        "seed=1,2",
        "hydra/launcher=submitit_slurm",
        "hydra.launcher.partition=gpu",
    ]
    assert "no sbatch" in refusal(sweep, *command)

    def install(**scripts):
        for name, text in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n", encoding="utf-8")
            (tmp_path / name).chmod(0o755)

    install(
        srun="", squeue="", scancel='echo "$@" >> "$0.calls"', sbatch="echo invalid partition >&2; exit 1"
    )
    assert "SLURM refused the jobs: invalid partition" in refusal(sweep, *command)
    assert not list(tmp_path.glob("sweep/*/config.yaml"))  # so other settings may follow
    all_gpus = ["trainer.accelerator=auto", "trainer.devices=auto"]
    assert "needs hydra.launcher.gpus_per_node" in refusal(sweep, *command, *all_gpus)
    command += [*all_gpus, "hydra.launcher.gpus_per_node=3"]
    keep_config = f"/bin/cp {tmp_path}/sweep/0/config.yaml {tmp_path}"
    install(sbatch=f"{keep_config}; echo Submitted batch job 77; kill -INT {os.getpid()}")
    with pytest.raises(SystemExit) as stop:
        sweep(*command)
    assert stop.value.code == 130 and "Continue it with" in capsys.readouterr().err
    script = (tmp_path / "sweep/.submitit/77/77_submission.sh").read_text(encoding="utf-8")
    assert "#SBATCH --array=0-1" in script and "#SBATCH --partition=gpu" in script
    assert (tmp_path / "scancel.calls").read_text(encoding="utf-8").split() == ["77_1", "77_0"]
    assert RunFolder(tmp_path).read_config()["trainer"]["devices"] == 3
