"""A sweep that torchrun or srun has started several times: rank 0 runs it, and each rank joins each job."""

import os
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from seq2lab.errors import UserError
from seq2lab.runs.folder import Busy
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.sweeps.local_launcher import LocalLauncher
from seq2lab.training.distributed import LOOPBACK, gather, launched_shape, processes, rank
from seq2lab.training.messages import lightning_quiet
from seq2lab.training.signals import Signals, Stopped

_WAIT, _END = "wait", "end"  # what rank 0 sends, if not a job
_EXIT_SECONDS = 20  # that a job's other ranks get to end after its first


def on_all_ranks(nodes: int, sweep: Callable[[LocalLauncher], None]) -> None:
    """Call `sweep` on rank 0, with a launcher that starts each job on all ranks."""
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
