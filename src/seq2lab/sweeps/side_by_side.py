"""hydra/launcher=joblib: several jobs at once on this machine."""

import logging
import multiprocessing
import signal
import threading
import time
import warnings
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import joblib
from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

from seq2lab.config.job import Job
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.sweeps.attempt import attempt_in_worker, record_failure
from seq2lab.sweeps.cores import limited_to, threads_for_each
from seq2lab.training.signals import Signals

log = logging.getLogger(__name__)


class SideBySide:
    def __init__(self, n_jobs: int, planned: int) -> None:
        if n_jobs == 0:
            raise UserError("hydra.launcher.n_jobs cannot be 0. Leave it out for a job on each core.")
        # By the planned jobs and not the remaining ones, so that a continued sweep rounds as it did before.
        self.slots = min(joblib.effective_n_jobs(n_jobs), planned)
        self.threads: int | None = threads_for_each(joblib.cpu_count(), self.slots)
        self.manner = f"{self.slots} at a time with {self.threads} thread{'s' * (self.threads > 1)} each"

    def shape(self, devices: int, nodes: int) -> tuple[int, int]:
        return devices, nodes

    def run(self, jobs: list[Job], signals: Signals) -> Generator[tuple[Job, str | None], None, None]:
        # The workers stop when this pipe closes, so also if this process is killed.
        listener, lifeline = multiprocessing.Pipe(duplex=False)
        # A pool for each worker, because a pool whose worker dies kills its others.
        idle: list[ProcessPoolExecutor] = []
        running: dict[Future[str | None], tuple[Job, ProcessPoolExecutor]] = {}
        waiting = list(jobs)
        try:
            with signals.deferred(), warnings.catch_warnings():
                # loky replaces a worker whose memory has grown, and says so.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                while running or (waiting and not signals.heard):
                    if signals.heard:
                        lifeline.close()
                    elif waiting and len(running) < self.slots:
                        pool = idle.pop() if idle else self._pool(listener)
                        with suppress(BrokenExecutor):  # killed between two jobs
                            running[pool.submit(attempt_in_worker, waiting[0])] = waiting[0], pool
                            job = waiting.pop(0)
                            log.info(
                                "Started %s. Its output is in %s", job.name, RunFolder(Path(job.folder)).log
                            )
                        continue
                    for future in wait(running, timeout=0.2, return_when=FIRST_COMPLETED).done:
                        job, pool = running.pop(future)
                        error = future.exception()
                        idle.append(pool)
                        if error is None:
                            yield job, future.result()
                        elif not signals.heard:
                            yield job, record_failure(job, _cause(error))
        finally:
            for _, pool in running.values():  # after a second Ctrl-C
                pool.shutdown(kill_workers=True)
            for pool in idle:
                pool.shutdown()
            lifeline.close()
            listener.close()

    def _pool(self, listener: Connection) -> ProcessPoolExecutor:
        variables = limited_to(self.threads or 1)
        return ProcessPoolExecutor(1, initializer=_set_up_worker, initargs=(listener,), env=variables)


def _cause(error: BaseException) -> str:
    if isinstance(error, BrokenExecutor):
        return "Its process was killed, perhaps for lack of memory. Try a lower hydra.launcher.n_jobs."
    return "It was stopped by a signal." if isinstance(error, SystemExit) else str(error)


def _set_up_worker(listener: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # only a job that is under way has use for Ctrl-C
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, of whose leak a stopped worker would warn
    threading.Thread(target=_stop_with_the_sweep, args=(listener,), daemon=True).start()


def _stop_with_the_sweep(listener: Connection) -> None:
    with suppress(EOFError, OSError):
        listener.recv()
    # A job takes the first signal as the request to save and stop. After it, the next ends the process.
    while True:
        signal.raise_signal(signal.SIGTERM)
        time.sleep(0.5)
