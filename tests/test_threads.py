"""Beside busy programs, OpenMP has more threads than cores, which is what stops its spinning."""

import os
import subprocess
import sys
import time

import psutil
import pytest
import torch

from seq2lab.core import threads

pytestmark = pytest.mark.skipif(not threads.has_gnu_openmp(), reason="only GNU OpenMP is adapted")


@pytest.fixture
def crowded(monkeypatch):
    """Two threads, on a single core that a busy program shares."""
    for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
        monkeypatch.delenv(name, raising=False)
    cores, count = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {min(cores)})
    torch.set_num_threads(2)
    busy = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    yield busy
    busy.kill()
    busy.wait()
    torch.set_num_threads(count)
    os.sched_setaffinity(0, cores)


def look(watcher):
    time.sleep(threads.INTERVAL)
    watcher.adapt()


def test_the_time_of_other_programs_is_counted(crowded):
    before, busy = threads._seconds_of_others(), psutil.Process(crowded.pid)
    start = sum(busy.cpu_times()[:2])
    while sum(busy.cpu_times()[:2]) < start + 0.2:
        time.sleep(0.05)
    assert threads._seconds_of_others() - before > 0.1


def test_an_idle_team_comes_and_goes_and_changes_no_result(crowded):
    values = torch.randn(300, 400, generator=torch.Generator().manual_seed(0))
    expected = (values @ values.T).sum()
    before = {thread.id for thread in psutil.Process().threads()}
    watcher = threads.LoadWatcher()
    look(watcher)
    team = watcher.team
    while len({thread.id for thread in psutil.Process().threads()} - before) < 2:
        assert team.is_alive()
    assert (values @ values.T).sum() == expected
    torch.set_num_threads(1)
    look(watcher)
    team.join()
    assert watcher.team is None


def test_the_users_own_choice_is_left_alone(crowded, monkeypatch):
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    watcher = threads.LoadWatcher()
    look(watcher)
    assert watcher.team is None
