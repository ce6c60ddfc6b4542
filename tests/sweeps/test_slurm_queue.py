"""A sweep whose jobs wait in SLURM's queue. Scripts stand in for its commands, and there is no sacct."""

import os
import shutil
import signal
import time
from types import SimpleNamespace

import pytest

from interruptions import arguments, posix_only, refusal, resume
from seq2lab.cli.main import main
from seq2lab.runs.folder import RunFolder
from seq2lab.sweeps import run as sweep_run
from seq2lab.sweeps.submitit_launcher import SubmititLauncher

pytestmark = posix_only

SCRIPTS = {
    "sbatch": 'echo "$@" >> "$0.calls"; echo Submitted batch job 77',
    "squeue": '/bin/cat "$0.answer"',
    "scancel": 'echo "$@" >> "$0.calls"',
    "srun": "",
}


class LoggedOut(BaseException):
    """Stands for SIGHUP, which ends the sweep and leaves its jobs."""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name, text in SCRIPTS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n", encoding="utf-8")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.defpath}")
    monkeypatch.setattr("seq2lab.sweeps.submitit_launcher.QUEUE_SECONDS", 0, raising=False)
    answer = tmp_path / "squeue.answer"

    def show(*states):
        answer.write_text("".join(f"77_{n} {state}\n" for n, state in enumerate(states)), encoding="utf-8")

    def calls(name):
        path = tmp_path / f"{name}.calls"
        return path.read_text(encoding="utf-8").splitlines() if path.exists() else []

    def sweep(*events, launcher="submitit_slurm", folder="sweep"):
        """One of the `events` happens each time that the sweep has looked. Then the user leaves."""
        left = list(events)

        def sleep(_):
            if not left:
                patch.setattr(SubmititLauncher, "stop", lambda _: None)
                patch.setattr(sweep_run.SweepJob, "discard_unless_begun", lambda _: None)
                raise LoggedOut
            left.pop(0)()

        with monkeypatch.context() as patch:
            patch.setattr(sweep_run, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic))
            options = [f"hydra/launcher={launcher}", f"hydra.sweep.dir={tmp_path / folder}"]
            main(arguments("-m", "seed=1,2", "trainer.max_steps=1", *options))

    show("PENDING", "PENDING")
    with pytest.raises(LoggedOut):
        sweep()
    jobs = [RunFolder(tmp_path / "sweep" / name) for name in "01"]
    return SimpleNamespace(show=show, calls=calls, sweep=sweep, jobs=jobs, answer=answer)


def idle():
    pass


def test_a_repeated_command_waits_for_the_queued_jobs(cluster, capsys):
    with pytest.raises(LoggedOut):
        cluster.sweep(idle)
    cluster.show("RUNNING", "PENDING")
    with cluster.jobs[0].lock(), pytest.raises(LoggedOut):
        cluster.sweep(idle)

    def finish():
        for job in cluster.jobs:
            resume(job.path)
        cluster.show("COMPLETED")  # and the other is forgotten already

    cluster.sweep(finish, idle)
    assert len(cluster.calls("sbatch")) == 1 and not cluster.calls("scancel")
    assert "Finished base seed=2 (2 of 2" in capsys.readouterr().err


def test_a_queued_job_keeps_its_config_whatever_ends_another_command(cluster, tmp_path):
    assert "It is SLURM's job 77_1" in refusal(lambda: cluster.sweep(idle, launcher="basic"))
    cluster.show("CANCELLED", "PENDING")
    (tmp_path / "sbatch").write_text("#!/bin/sh\nexit 1\n", encoding="utf-8")
    assert "SLURM refused" in refusal(cluster.sweep)
    cluster.answer.unlink()
    assert "Cannot ask squeue" in refusal(cluster.sweep)
    assert cluster.jobs[1].config.exists() and not cluster.calls("scancel")


def test_ctrl_c_cancels_the_jobs_of_an_earlier_command_but_not_those_of_a_copy(cluster, tmp_path):
    shutil.copytree(tmp_path / "sweep", tmp_path / "copy")
    with pytest.raises(LoggedOut):
        cluster.sweep(folder="copy")
    assert len(cluster.calls("sbatch")) == 2
    with pytest.raises(SystemExit):
        cluster.sweep(lambda: signal.raise_signal(signal.SIGINT))
    assert cluster.calls("scancel") == ["77_1", "77_0"] and len(cluster.calls("sbatch")) == 2


def test_a_suspended_job_is_awaited_and_a_vanished_one_is_not(cluster):
    def still_awaited():
        assert not any(job.failure.exists() for job in cluster.jobs)

    def end():
        cluster.jobs[0].note_failure("Its own cause.")
        cluster.show("FAILED")

    events = [lambda: cluster.show("SUSPENDED", "REQUEUE_HOLD"), cluster.answer.unlink, still_awaited]
    said = refusal(cluster.sweep, *events, end, idle)
    assert "seed=1: Its own cause." in said and "seed=2: It was killed or cancelled." in said
