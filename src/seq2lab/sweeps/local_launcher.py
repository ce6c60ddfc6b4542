"""Running a sweep's jobs on this machine: one on each GPU, or with hydra/launcher=joblib as many as asked."""

import logging
import os
import signal
import socket
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import torch

from seq2lab.config.schema import RunPlan, read_plan
from seq2lab.core import gpus
from seq2lab.errors import UserError
from seq2lab.runs.folder import Busy
from seq2lab.sweeps.job_command import SweepJob, why_it_failed
from seq2lab.training.distributed import LOOPBACK, gather, launched_shape, processes, rank
from seq2lab.training.endings import Signals, Stopped
from seq2lab.training.lightning_compat import lightning_quiet

log = logging.getLogger(__name__)

_WAIT, _END = "wait", "end"  # what rank 0 sends, if not a job
_EXIT_SECONDS = 20  # that a job's other ranks get to end after its first


class LocalLauncher:
    """Keeps up to `n_jobs` processes running. With None or joblib's default of -1, each GPU gets one job.

    With None, a job that runs alone writes to the terminal.
    """

    def __init__(self, n_jobs: int | None, planned: list[SweepJob]) -> None:
        if n_jobs == 0:
            raise UserError("hydra.launcher.n_jobs cannot be 0. Leave it out for a job on each core or GPU.")
        wanted = max(map(gpus_wanted, planned), default=0)
        self.gpus = gpus.names_of_usable() if wanted else []
        cores, slots = torch.get_num_threads(), 1
        if n_jobs is not None:
            import joblib  # an optional extra; it knows a container's share of the cores

            cores, slots = joblib.cpu_count(), joblib.effective_n_jobs(n_jobs)
        if self.gpus and n_jobs in (None, -1):
            slots = len(self.gpus) // wanted
        # Finished jobs count too, so that a continued sweep has the same threads and rounds as before.
        self.slots = max(1, min(slots, len(planned)))
        self.to_log = n_jobs is not None or self.slots > 1
        self.threads, self.description = cores, "one after the other"
        if self.to_log:
            self.threads = threads_for_each(cores, self.slots)
            where = f" on {_counted(min(len(self.gpus), self.slots * wanted), 'GPU')}" if self.gpus else ""
            self.description = f"{self.slots} at a time{where} with {_counted(self.threads, 'thread')} each"
        self._waiting: list[SweepJob] = []
        self._running: dict[subprocess.Popen[bytes], SweepJob] = {}

    def shape(self, plan: RunPlan) -> tuple[int, int]:
        """The devices and nodes that a job will have."""
        return launched_shape(plan.trainer.devices, plan.trainer.num_nodes)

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
            job = on_least_used(job, gpus_wanted(job), self.gpus, self._running.values())
            if self.to_log:
                where = f" on GPU {chosen}" if (chosen := job.environment.get(gpus.VISIBLE)) else ""
                log.info("Started %s%s. Its output is in %s", job.name, where, job.folder.log)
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


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number > 1)}"


def gpus_wanted(job: SweepJob) -> int:
    """0 for a job that takes none, or whose hydra.job.env_set has chosen them."""
    try:
        trainer = read_plan(job.config).trainer
    except UserError:  # it will not start
        return 0
    return 0 if gpus.VISIBLE in job.environment or trainer.accelerator in ("cpu", "mps") else trainer.devices


def on_least_used(job: SweepJob, count: int, names: list[str], running: Iterable[SweepJob]) -> SweepJob:
    """`job` with the `count` of the GPUs in `names` that have the fewest running jobs."""
    if not 0 < count <= len(names):  # a job that needs more says so itself
        return job
    load = Counter(gpu for other in running for gpu in other.environment.get(gpus.VISIBLE, "").split(","))
    chosen = sorted(names, key=lambda gpu: load[gpu])[:count]
    return replace(job, environment=job.environment | {gpus.VISIBLE: ",".join(chosen)})


def on_all_ranks(nodes: int, sweep: Callable[[LocalLauncher], None]) -> None:
    """Under torchrun or srun: call `sweep` on rank 0, with a launcher that starts each job on all ranks."""
    environment, ending = dict(os.environ), None
    devices, nodes = launched_shape(1, nodes)
    with lightning_quiet(), processes("cpu", devices, nodes):
        os.environ.clear()  # the jobs need the launcher's variables, without what Lightning has added
        os.environ.update(environment | ({"MASTER_ADDR": LOOPBACK[0]} if nodes == 1 else {}))
        if rank() > 0:
            _follow()
            return
        try:
            sweep(_RankZeroLauncher(None, []))  # with no jobs to place, as each has all the GPUs
        except (UserError, Stopped, SystemExit) as error:  # raised once the other ranks have ended in order
            ending = error
        gather(_END)
    if ending:
        raise ending


class _RankZeroLauncher(LocalLauncher):
    def poll(self) -> Iterator[tuple[SweepJob, str | Busy | None]]:
        if any(gather(_WAIT)[1:]):  # another rank's process has failed, and this one would wait for it
            for process in self._running:
                _let_end(process)
        yield from super().poll()

    def _start(self, job: SweepJob) -> subprocess.Popen[bytes]:
        """Each job has a rendezvous of its own, because torch would find the last job's addresses in one."""
        with socket.create_server((LOOPBACK[0], 0)) as free:
            own = {"MASTER_PORT": str(free.getsockname()[1]), "TORCHELASTIC_USE_AGENT_STORE": "False"}
        job = replace(job, environment=job.environment | own)
        gather(job)
        return super()._start(job)


def _follow() -> None:
    """Answers each message of rank 0 with the exit code of this rank's process, if that has ended."""
    process: subprocess.Popen[bytes] | None = None
    order: object = _WAIT
    with suppress(Stopped), Signals() as signals, signals.deferred():
        while order != _END:
            order = gather(process and process.poll())[0]
            if process and signals.heard:
                process.send_signal(signal.SIGTERM)
            if process and order != _WAIT:
                _let_end(process)
            if isinstance(order, SweepJob):
                process = order.start(to_log=False)


def _let_end(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
    process.kill()
