"""File systems without flock, as on some clusters, and virus scanners that hold files open, as on Windows."""

import errno
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from interruptions import at_step, posix_only, refusal, train
from seq2lab.cli.main import main
from seq2lab.core import atomic, locks
from seq2lab.data.cache import cached
from seq2lab.runs.folder import Busy, RunFolder

LEASE_SECONDS = 0.6
ON_ANOTHER_NODE = f"""
import errno, fcntl, socket, sys
def flock(*_): raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from seq2lab.core import locks
from seq2lab.data.cache import Path, cached
from seq2lab.runs.folder import RunFolder
locks.LEASE_SECONDS = {LEASE_SECONDS}
with RunFolder(Path(sys.argv[1])).lock():
    cached("key", lambda folder: (print(flush=True), input()))
"""


@contextmanager
def job_on_another_node(folder):
    """It holds a run's folder and the cache's entry "key"."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ON_ANOTHER_NODE, folder], **pipes) as job:
        assert job.stdout.readline()
        yield
        job.kill()


def no_flock(*_):
    raise OSError(errno.ENOLCK, "No locks available")


@posix_only
def test_without_flock_a_living_job_keeps_its_locks_and_a_killed_one_loses_them(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", no_flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
    run = RunFolder(tmp_path / "run")
    with job_on_another_node(run.path), pytest.raises(Busy), run.lock():
        pass
    with run.lock():
        assert (cached("key", lambda folder: (folder / "data").touch()) / "data").exists()
    assert not list(run.path.iterdir())


@posix_only
def test_a_job_that_has_lost_its_lease_writes_nothing_more(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", no_flock)
    successor, before = locks.file_lock(tmp_path / ".lock"), {}

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def take_over():  # as another node does once the lease has lapsed
        Path(successor.lock_file).unlink()
        successor.acquire(timeout=0)
        before.update(files())

    with at_step(2, take_over):
        said = refusal(train, tmp_path, "trainer.val_check_interval=2", "trainer.log_every_n_steps=1")
    assert "lost its lock" in said and files() == before
    successor.release()


def test_a_full_disk_names_the_file(tiny_run, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    said = refusal(main, ["compare", str(tiny_run), "--csv", str(tmp_path / "table.csv")])
    assert said == f"Error: {tmp_path / 'table.csv'}: No space left on device."
    assert not list(tmp_path.iterdir())


def test_a_run_outlasts_a_scanner_that_refuses_every_change_at_first(tmp_path, monkeypatch):
    attempts = Counter()

    def scanned(change):
        def attempt(path, *arguments, **options):
            if tmp_path in path.parents and path.exists() and path.name != ".lock":
                attempts[change.__name__, path] += 1
                if attempts[change.__name__, path] % 3:
                    raise PermissionError(errno.EACCES, "The file is being used by another process")
            return change(path, *arguments, **options)

        return attempt

    monkeypatch.setenv("SEQ2LAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(atomic, "PAUSES", (0, 0))
    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(Path, name, scanned(getattr(Path, name)))
    run = RunFolder(train(tmp_path / "run", "trainer.val_check_interval=2", "validation.snapshots=1"))
    assert run.is_finished and len(list(run.snapshots.iterdir())) == 1
    assert {name for name, _ in attempts} == {"replace", "rename", "unlink"}


def test_a_lasting_refusal_is_an_error_and_keeps_the_old_file(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    atomic.write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(atomic, "PAUSES", (0, 0))
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError):
        atomic.write_atomically(tmp_path / "file", "new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
