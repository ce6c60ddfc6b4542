"""How long a sweep will take, by the steps that its jobs write to their metrics.csv wherever they run."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seq2lab.runs.folder import RunFolder

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0
FIRST_SECONDS = 20.0  # of training, before the first estimate


class Pace:
    def __init__(self, steps: dict[str, int]) -> None:
        """`steps` has the length of each job that is to run, by its folder."""
        self._total = dict(steps)
        self._done = {folder: RunFolder(Path(folder)).last_step() for folder in steps}
        self._moves: list[tuple[float, int]] = []  # when steps had been made, and how many by then
        self._lock = threading.Lock()

    def look(self, now: float) -> None:
        with self._lock:
            done = self._done | {folder: RunFolder(Path(folder)).last_step() for folder in self._total}
            # From the first move on, so that neither a queue nor start-up counts as slow training.
            if done != self._done:
                self._moves = [*self._moves[:1], (now, sum(done.values()))]
            self._done = done

    def ended(self, folder: str) -> None:
        with self._lock:
            self._total.pop(folder, None)

    def seconds_left(self) -> float | None:
        with self._lock:
            if not (self._moves and self._total):
                return None
            (start, first), (end, last) = self._moves[0], self._moves[-1]
            if end - start < FIRST_SECONDS or last <= first:
                return None
            left = sum(max(0, total - self._done[folder]) for folder, total in self._total.items())
            return left * (end - start) / (last - first)

    @contextmanager
    def watched(self) -> Iterator[None]:
        over = threading.Event()

        def watch() -> None:
            said = False
            while not over.wait(POLL_SECONDS):
                self.look(time.monotonic())
                if not said and (left := self.seconds_left()) is not None:
                    said = True
                    log.info(
                        "At this pace the sweep needs %s more, plus validating and testing.", in_words(left)
                    )

        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()


def in_words(seconds: float) -> str:
    if seconds < 90:
        return "about a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.1f} hours"
