"""Keeps torch's threads from spinning while other programs need the cores.

Between two operations an OpenMP thread spins for some milliseconds before it sleeps. That is fastest on an
idle machine. On a busy one it takes the core from the thread that it waits for, and training becomes
many times slower than on one thread. No fixed length of spinning suits both cases, and fewer threads would
round differently, so that a run could not be repeated.

GNU OpenMP all but stops spinning while a process has more OpenMP threads than cores (see GOMP_SPINCOUNT in
its manual). So while the machine is busy, we keep a team of idle threads.
"""

import ctypes
import os
import sys
import threading
import time

import psutil
import torch

INTERVAL = 0.2  # seconds over which the load is measured
TOLERATED = 0.3  # cores that other programs may take from torch's threads


class _IdleTeam(threading.Thread):
    """Holds more OpenMP threads than there are cores. They sleep, and end when this thread does."""

    def __init__(self) -> None:
        super().__init__(name="seq2lab idle team", daemon=True)
        self.dismissed = threading.Event()

    def run(self) -> None:
        openmp = ctypes.CDLL(torch._C.__file__)  # finds the symbols of the OpenMP that torch has loaded
        openmp.GOMP_parallel(openmp.omp_get_thread_num, None, len(os.sched_getaffinity(0)) + 1, 0)
        self.dismissed.wait()


class LoadWatcher:
    """Measures how many cores other programs use, and keeps an idle team while too few are left."""

    def __init__(self) -> None:
        self.team: _IdleTeam | None = None
        self._since, self._seconds = time.monotonic(), _seconds_of_others()

    def adapt(self) -> None:
        """Call this between batches. It leaves OpenMP alone if the user has said how threads should wait."""
        now = time.monotonic()
        if now < self._since + INTERVAL or os.environ.keys() & {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}:
            return
        seconds, threads = _seconds_of_others(), torch.get_num_threads()
        free_cores = len(os.sched_getaffinity(0)) - (seconds - self._seconds) / (now - self._since)
        self._since, self._seconds = now, seconds
        is_busy = threads > 1 and free_cores < threads - TOLERATED
        if is_busy and not self.team:
            self.team = _IdleTeam()
            self.team.start()
        elif self.team and not is_busy:
            self.team.dismissed.set()
            self.team = None


def _seconds_of_others() -> float:
    """The processor time that other programs have had so far, on the cores that this one may use."""
    cores = os.sched_getaffinity(0)
    times = [each for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in cores]
    return sum(each.user + each.nice + each.system for each in times) - time.process_time()


def has_gnu_openmp() -> bool:
    """As pip's torch has on Linux. conda's has LLVM's OpenMP, which an idle team would not stop spinning."""
    if sys.platform != "linux" or not torch.backends.openmp.is_available():
        return False
    return not hasattr(ctypes.CDLL(torch._C.__file__), "kmp_set_blocktime")


_watcher = LoadWatcher() if has_gnu_openmp() else None


def adapt_to_load() -> None:
    if _watcher:
        _watcher.adapt()
