"""What a wait of over two seconds shows on standard error: a bar on a terminal, and whole lines in a log.

A thread shows it, so the clock runs on while one long step is at work. TQDM_DISABLE=1 turns it off, and so
does a level of ERROR for seq2lab's logger, which further ranks have.
"""

import logging
import math
import sys
import threading
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

DELAY, BAR_INTERVAL, LOG_INTERVAL = 2.0, 0.2, 30.0  # seconds
_UNCOUNTED = "{desc} [{elapsed}]"
_COUNTED = "{desc}: {n:,} {unit} [{elapsed}{postfix}]"
_LINE = "{desc}: {n:,} of {total:,} {unit} [{elapsed}<{remaining}{postfix}]"
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} {unit} [{elapsed}<{remaining}{postfix}]"


class Progress(tqdm):
    """A context in which `update` counts what is done. Without a `unit`, only the time is shown."""

    monitor_interval, _lock = 0, threading.RLock()  # tqdm's own lock is a semaphore, which a kill would leak

    def __init__(self, doing: str, total: int | None = None, unit: str = "", initial: int = 0) -> None:
        self._ended, self._is_drawn = threading.Event(), False
        self._redraws = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        layout = (_BAR if self._redraws else _LINE) if total else _COUNTED if unit else _UNCOUNTED
        by_thread = {"delay": math.inf, "smoothing": 0, "leave": False, "dynamic_ncols": self._redraws}
        super().__init__(None, doing, total, unit=unit, initial=initial, bar_format=layout, **by_thread)
        if not self.disable and sys.stderr and logging.getLogger("seq2lab").isEnabledFor(logging.WARNING):
            threading.Thread(target=self._show, daemon=True).start()

    def _show(self) -> None:
        pause = DELAY
        while not self._ended.wait(pause):
            pause = BAR_INTERVAL if self._redraws else LOG_INTERVAL
            with self._lock, suppress(OSError, ValueError):  # the stream may have been closed
                self._is_drawn = self._redraws
                if self._redraws:
                    self.refresh()
                elif not self._ended.is_set():
                    self.fp.write(f"{self.format_meter(**self.format_dict | {'ncols': None})}\n")
                    self.fp.flush()

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        return self._is_drawn and super().display(msg, pos)

    def clear(self, nolock: bool = False) -> None:
        if self._is_drawn:
            super().clear(nolock)

    def close(self) -> None:
        with self._lock:
            self._ended.set()
            self.clear()
            super().close()


def progress(items: Iterable[T], doing: str, total: int | None = None, unit: str = "pairs") -> Iterator[T]:
    """The `items`, counted as they are taken."""
    with Progress(doing, len(items) if total is None and isinstance(items, Sized) else total, unit) as shown:
        for item in items:
            yield item
            shown.n += 1


class AboveBars(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes each message on a line of its own, above the bars."""

    def emit(self, record: logging.LogRecord) -> None:
        with Progress.external_write_mode(self.stream):
            super().emit(record)
