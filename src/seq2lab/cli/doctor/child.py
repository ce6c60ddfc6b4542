"""Calling functions in another process, which may crash or hang."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from tqdm import tqdm

from seq2lab.cli.doctor.privacy import public_line
from seq2lab.errors import UserError

CALL_SECONDS = 45.0  # with the imports, which are slow from a cluster's disk
# A child trains alone, also if the doctor runs under srun or torchrun.
_OF_LAUNCHERS = ("SLURM_", "TORCHELASTIC_", "RANK", "LOCAL_", "NODE_RANK", "WORLD_SIZE", "MASTER_")


class Failure(Exception):
    """A call raised an error, crashed or hung. The message holds nothing private."""


class OutOfTime(Failure):
    """The deadline came first, which says nothing against the call."""


class Child(AbstractContextManager["Child"]):
    """One process serves call after call. After a failure, which may have spoilt CUDA, a new one does."""

    def __init__(self, deadline: float, gpu: int | None = None) -> None:
        self.deadline = deadline  # by time.monotonic
        self._variables: dict[str, str] = {}
        self._running: tuple[Any, Any] | None = None  # the process, and our end of its pipe
        if gpu is not None:
            listed = os.environ.get("CUDA_VISIBLE_DEVICES")
            self.restart(CUDA_VISIBLE_DEVICES=listed.split(",")[gpu].strip() if listed else str(gpu))

    def __exit__(self, *_: object) -> None:
        self.restart()

    def restart(self, **variables: str) -> None:
        """End the process. The next call starts another, with these environment `variables` too."""
        self._variables |= variables
        if self._running:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.join(2)  # a process that waits for a hung driver cannot be killed
            pipe.close()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """What the function returns there, or else a Failure."""
        if (seconds := min(CALL_SECONDS, self.deadline - time.monotonic())) <= 0:
            raise OutOfTime("There was no time left.")
        process, pipe = self._running = self._running or self._start()
        try:
            pipe.send((function, arguments))
            if pipe.poll(seconds):
                answer = pipe.recv()
            elif seconds < CALL_SECONDS:
                answer = OutOfTime("There was no time left.")
            else:
                answer = Failure(f"It hung, and was stopped after {seconds:.0f} s.")
        except (EOFError, OSError):
            process.join(2)
            code = process.exitcode
            cause = str(signal.strsignal(-code)).lower() if code and code < 0 else f"exit code {code}"
            answer = Failure(f"Its process crashed ({cause}).")
        if isinstance(answer, Failure):
            self.restart()
            raise answer
        return answer

    def _start(self) -> tuple[Any, Any]:
        context = multiprocessing.get_context("spawn")
        ours, its = context.Pipe()
        process = context.Process(target=_serve, args=(its, self._variables), daemon=True)
        process.start()
        its.close()
        return process, ours


def _serve(pipe: Any, variables: dict[str, str]) -> None:
    for stream in (1, 2):  # what libraries print is not for the report
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    for name in [name for name in os.environ if name.startswith(_OF_LAUNCHERS)]:
        del os.environ[name]
    os.environ.update(variables)
    tqdm.set_lock(threading.RLock())  # its own would be reported as leaked when this process is killed
    with suppress(EOFError):
        while True:
            function, arguments = pipe.recv()
            try:
                pipe.send(function(*arguments))
            except Exception as error:
                kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
                pipe.send(Failure(kind + public_line(str(error))))
