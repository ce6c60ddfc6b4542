"""Sweeps on joblib's workers and through submitit, with scripts in place of SLURM's commands."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import joblib
import psutil
import pytest
import submitit

from interruptions import arguments, checkpoint, outcome, posix_only, refusal, train
from seq2lab.cli.main import main
from seq2lab.sweeps.side_by_side import SideBySide

pytestmark = posix_only


def sweep(folder, *overrides):
    main(arguments("-m", *overrides, f"hydra.sweep.dir={folder}"))


@contextmanager
def meanwhile(script):
    """Run `script(until)` beside the block. `until(find)` waits for what `find` returns."""
    over = threading.Event()

    def until(find):
        deadline = time.monotonic() + 240
        while not (found := find()):
            assert not over.wait(0.05), "the sweep ended first"
            if time.monotonic() > deadline:
                os.kill(os.getpid(), signal.SIGTERM)
        return found

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(script, until)
        try:
            yield future
        finally:
            over.set()
    future.result()


def worker_of(job):
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if str(job / "log.txt") in [file.path for file in child.open_files()]:
                return child


def test_joblib_outlives_a_killed_worker_and_stops_cleanly(tmp_path):
    folder = tmp_path / "sweep"

    def kill_one_then_stop(until):
        until(lambda: worker_of(folder / "0")).kill()
        last = until(lambda: worker_of(folder / "2"))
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
    launcher = SideBySide(n_jobs, planned)
    assert (launcher.slots, launcher.threads) == expected


def test_submitit_outlives_a_killed_job_and_saves_before_it_requeues(tmp_path, monkeypatch):
    folder = tmp_path / "sweep"
    monkeypatch.setattr(submitit.Job, "_results_timeout_s", 0)  # for a shared disk to show a result
    limit = [
        "hydra/launcher=submitit_local",
        "trainer.val_check_interval=1000000",
        "trainer.max_steps=1000000",
    ]

    def kill_one_and_warn_the_other(until):
        until(lambda: worker_of(folder / "0")).kill()
        first = until(lambda: worker_of(folder / "1"))
        until(lambda: (folder / "0/failure.txt").exists())
        until(lambda: (folder / "1/metrics.csv").exists() and (folder / "1/metrics.csv").stat().st_size > 200)
        first.send_signal(signal.SIGUSR2)
        until(lambda: not first.is_running())
        second = until(lambda: worker_of(folder / "1"))
        os.kill(os.getpid(), signal.SIGTERM)
        return second

    with meanwhile(kill_one_and_warn_the_other) as script, pytest.raises(SystemExit) as stop:
        sweep(folder, "seed=1,2", *limit)
    assert stop.value.code == 128 + signal.SIGTERM
    assert not script.result().is_running()
    assert [path.parent.name for path in folder.glob("*/failure.txt")] == ["0"]
    assert checkpoint(folder / "1")["global_step"] > 0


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

    install(srun="", sacct="", scancel='echo "$@" >> "$0.calls"', sbatch="echo invalid partition >&2; exit 1")
    assert "SLURM refused the jobs: invalid partition" in refusal(sweep, *command)
    install(sbatch=f"echo Submitted batch job 77; kill -INT {os.getpid()}")
    with pytest.raises(SystemExit) as stop:
        sweep(*command)
    assert stop.value.code == 130 and "Continue it with" in capsys.readouterr().err
    script = (tmp_path / "sweep/.submitit/77/77_submission.sh").read_text(encoding="utf-8")
    assert "#SBATCH --array=0-1" in script and "#SBATCH --partition=gpu" in script
    assert (tmp_path / "scancel.calls").read_text(encoding="utf-8").split() == ["77_1", "77_0"]
