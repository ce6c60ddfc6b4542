"""Signals to stop: during training they wait for the end of the step, where a checkpoint is exact."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from seq2lab.runs import slurm
from seq2lab.training.distributed import rank

REQUEUE: int | None = getattr(signal, "SIGUSR1", None)  # what a batch script has SLURM send; not on Windows
STOPPING = b"\nStopping once this step or validation is saved. Ctrl-C again stops at once, without saving.\n"


class Stopped(BaseException):
    """A signal ended the run. Like KeyboardInterrupt, it also ends a multirun."""

    def __init__(self, number: int) -> None:
        self.number = number


class Signals:
    """Within this context the first signal raises Stopped or, while `deferred`, is only noted in `heard`."""

    def __init__(self) -> None:
        self.heard = 0
        self._deferring = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        numbers = [signal.SIGINT, signal.SIGTERM, *([REQUEUE] if REQUEUE and slurm.job_id() else [])]
        if threading.current_thread() is threading.main_thread():
            self._before = {number: signal.signal(number, self._hear) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        if self.heard:
            raise Stopped(self.heard)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.heard and number == signal.SIGINT:  # a second Ctrl-C waits for nothing
            raise Stopped(number)
        if not self.heard:  # a later signal must not cut short the stop that this one begins
            self.heard = number
            if not self._deferring:
                raise Stopped(number)
            if number == signal.SIGINT and rank() == 0:
                os.write(2, STOPPING)  # the signal may have come in the middle of a print
