"""Running a sweep's jobs on this machine: one at a time, or with hydra/launcher=joblib several at once."""

import logging
import os
import subprocess
from collections.abc import Iterator
from typing import Any

import torch

from seq2lab.config.schema import read_settings
from seq2lab.errors import UserError
from seq2lab.runs.folder import Busy
from seq2lab.sweeps.job_command import SweepJob, why_it_failed
from seq2lab.training.distributed import launched_shape

log = logging.getLogger(__name__)


class LocalLauncher:
    """Keeps up to `n_jobs` processes running. With None, one runs at a time and writes to the terminal."""

    def __init__(self, n_jobs: int | None, planned: int) -> None:
        self.slots, self.threads, self.to_log = 1, torch.get_num_threads(), n_jobs is not None
        self.description = "one after the other"
        if n_jobs == 0:
            raise UserError("hydra.launcher.n_jobs cannot be 0. Leave it out for a job on each core.")
        if n_jobs is not None:
            import joblib  # an optional extra; it knows a container's share of the cores

            # Finished jobs count too, so that a continued sweep has the same threads and rounds as before.
            self.slots = min(joblib.effective_n_jobs(n_jobs), planned)
            self.threads = threads_for_each(joblib.cpu_count(), self.slots)
            self.description = (
                f"{self.slots} at a time with {self.threads} thread{'s' * (self.threads > 1)} each"
            )
        self._waiting: list[SweepJob] = []
        self._running: dict[subprocess.Popen[bytes], SweepJob] = {}

    def shape(self, config: dict[str, Any]) -> tuple[int, int]:
        """The devices and nodes that a job will have."""
        trainer = read_settings(config).trainer
        return launched_shape(trainer.devices, trainer.num_nodes)

    def submit(self, jobs: list[SweepJob]) -> None:
        self._waiting = [job.with_threads(self.threads) if self.to_log else job for job in jobs]

    def poll(self) -> Iterator[tuple[SweepJob, str | Busy | None]]:
        """Start what there is room for, and yield each job that has ended with the cause if it failed."""
        while self._waiting and len(self._running) < self.slots:
            job = self._waiting.pop(0)
            try:
                job.prepare()
            except Busy as error:
                yield job, error
                continue
            if self.to_log:
                log.info("Started %s. Its output is in %s", job.name, job.folder.log)
            else:
                log.info("\nJob %s: %s", job.path.name, job.name)
            self._running[self._start(job)] = job
        for process in [process for process in self._running if process.poll() is not None]:
            yield self._running.pop(process), why_it_failed(process.returncode)

    def stop(self) -> None:
        """Let the running jobs save a checkpoint. A second Ctrl-C interrupts the wait and kills them."""
        try:
            if os.name == "posix":  # on Windows this would kill them, and they get Ctrl-C from the console
                for process in self._running:
                    process.terminate()
            for process in self._running:
                process.wait()
        finally:
            for process in self._running:
                process.kill()
                process.wait()

    def _start(self, job: SweepJob) -> subprocess.Popen[bytes]:
        return job.start(self.to_log)


def threads_for_each(cores: int, jobs: int) -> int:
    given = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(given) if given.isdecimal() else cores // jobs)
