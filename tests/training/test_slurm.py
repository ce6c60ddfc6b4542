"""Jobs under SLURM's variables and signals, with a script in place of scontrol."""

import signal

import pytest

from interruptions import (
    AWKWARD,
    arguments,
    checkpoint,
    crashed,
    outcome,
    posix_only,
    refusal,
    signalled,
    train,
)
from seq2lab.cli.main import main
from seq2lab.runs import slurm
from tiny import result
from wandb_records import read_run


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return outcome(train(tmp_path_factory.mktemp("unbroken") / "run", *AWKWARD))


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A batch script's variables. Calling the fixture changes them."""

    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))

    set_variables(JOB_ID=4711, JOB_NAME="train", NTASKS=4, PROCID=0, LOCALID=0, NODEID=0, JOB_NUM_NODES=1)
    monkeypatch.chdir(tmp_path)
    return set_variables


@pytest.fixture(autouse=True)
def scontrol(tmp_path, monkeypatch):
    """The file in which the only scontrol on the path notes its arguments."""
    script = tmp_path / "bin" / "scontrol"
    script.parent.mkdir()
    script.write_text('#!/bin/sh\necho "$@" >> "$0.calls"\n', encoding="utf-8")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent))
    return script.with_suffix(".calls")


def runs(tmp_path):
    return sorted((tmp_path / "runs").iterdir())


@posix_only
def test_sigusr1_saves_and_requeues_and_the_job_goes_on_unaided(unbroken, job, scontrol, tmp_path):
    job(ARRAY_JOB_ID=4700, ARRAY_TASK_ID=3)
    command = arguments(*AWKWARD, "logger=wandb", "logger.mode=offline")
    with signalled(5, signal.SIGUSR1):
        main(command)
    (folder,) = runs(tmp_path)
    assert folder.name.startswith("slurm-4700_3_")
    assert checkpoint(folder)["global_step"] == 5
    assert scontrol.read_text(encoding="utf-8") == "requeue 4700_3\n"

    job(RESTART_COUNT=1)
    main(command)
    assert runs(tmp_path) == [folder]
    assert outcome(folder) == unbroken
    run = read_run(folder)
    assert [step for step, _ in run.curve("val/bleu")] == [4, 8, 12]
    assert set(run.ids) == {run.id} and len(list(folder.glob("wandb/offline-run-*"))) == 2


def test_named_folder_after_pre_emption_and_after_a_kill(unbroken, job, scontrol, tmp_path, capsys):
    folder = tmp_path / "mine"
    with signalled(2):
        train(folder, *AWKWARD)
    assert not scontrol.exists()  # SLURM requeues a pre-empted job itself, and a cancelled one must end
    job(RESTART_COUNT=1)
    with crashed(7):
        train(folder, *AWKWARD)
    job(RESTART_COUNT=2)
    assert outcome(train(folder, *AWKWARD)) == unbroken
    assert "resuming at step 4" in capsys.readouterr().err

    assert "already holds a run" in refusal(train, folder, *AWKWARD)  # the same start of the job
    job(JOB_ID=4712, RESTART_COUNT=3)
    assert "already holds a run" in refusal(train, folder, *AWKWARD)


def test_trainings_of_one_script_keep_their_own_folders(job, tmp_path, capsys):
    first, second = arguments("trainer.max_steps=2"), arguments("trainer.max_steps=3")
    main(first)
    main(second)
    with signalled(1):
        main(first)  # the same command again, as after editing a file
    folders = runs(tmp_path)
    assert len(folders) == 3
    capsys.readouterr()

    job(RESTART_COUNT=1)
    for command in (first, second, first):
        main(command)
    assert runs(tmp_path) == folders
    assert sorted(result(folder)["steps"] for folder in folders) == [2, 2, 3]
    said = capsys.readouterr().err
    assert (said.count("Training had ended"), said.count("resuming at step 1")) == (2, 1)


def test_requeued_multirun_goes_on_where_it_stopped(job, tmp_path, capsys):
    command = [*arguments("trainer.max_steps=2,4,3"), "-m"]
    with signalled(3):
        main(command)
    job(RESTART_COUNT=1)
    main(command)
    (sweep,) = runs(tmp_path)
    assert [result(sweep / name)["steps"] for name in "012"] == [2, 4, 3]
    assert "resuming at step 3" in capsys.readouterr().err


def test_missing_scontrol_is_a_warning(job, scontrol, caplog, monkeypatch):
    scontrol.with_suffix("").unlink()
    monkeypatch.setattr(slurm.log, "handlers", [caplog.handler])
    slurm.requeue()
    assert "was not requeued" in caplog.text
