"""SIGTERM and Ctrl-C: during training they wait for the end of the step, where a checkpoint is exact."""

import signal
import threading
from types import FrameType
from typing import Any

STOPPING = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """A signal ended the run. Like KeyboardInterrupt, it also ends a multirun."""

    def __init__(self, number: int) -> None:
        self.number = number


class Signals:
    """Within this context a signal raises Stopped at once or, after `defer`, is only noted in `heard`."""

    def __init__(self) -> None:
        self.heard = 0
        self._deferring = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        self._before = {number: signal.getsignal(number) for number in STOPPING}
        self._handle(dict.fromkeys(STOPPING, self._hear))
        return self

    def __exit__(self, *_: object) -> None:
        self._handle(self._before)

    def defer(self) -> None:
        self._deferring = True
        self._handle(dict.fromkeys(STOPPING, self._hear))

    def stop_deferring(self) -> None:
        self._deferring = False
        self._handle(dict.fromkeys(STOPPING, self._hear))
        if self.heard:
            raise Stopped(self.heard)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        impatient = self.heard == number == signal.SIGINT  # a second Ctrl-C
        self.heard = number
        if impatient or not self._deferring:
            raise Stopped(number)

    @staticmethod
    def _handle(handlers: dict[Any, Any]) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                signal.signal(number, handler)
