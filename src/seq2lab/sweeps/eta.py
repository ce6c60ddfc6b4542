"""The time that a sweep has left, from the steps that its jobs write to metrics.csv wherever they run."""

import logging
from pathlib import Path

from seq2lab.runs.folder import RunFolder

log = logging.getLogger(__name__)

READ_SECONDS = 1.0  # between two readings of the files
FIRST_SECONDS = 20.0  # of training, before the first estimate


class Eta:
    """Estimates the time left. `steps` has the length of each job that is to run, by its folder."""

    def __init__(self, steps: dict[Path, int]) -> None:
        self._total = dict(steps)
        self._done = {folder: RunFolder(folder).last_step() for folder in steps}
        self._progress: list[tuple[float, int]] = []  # the time and the steps made, first and latest
        self._read_at = float("-inf")

    def update(self, now: float) -> None:
        """Read the jobs' steps, and log the first estimate."""
        if now < self._read_at + READ_SECONDS:
            return
        self._read_at, earlier = now, self.seconds_left()
        done = self._done | {folder: RunFolder(folder).last_step() for folder in self._total}
        if done != self._done:  # the clock starts at the first step, so time in a queue does not count
            self._progress = [*self._progress[:1], (now, sum(done.values()))]
        self._done = done
        if earlier is None and (left := self.seconds_left()) is not None:
            log.info("At this pace the sweep needs %s more, plus validating and testing.", in_words(left))

    def ended(self, folder: Path) -> None:
        if self._total.pop(folder, None):
            self._done[folder] = RunFolder(folder).last_step()

    def seconds_left(self) -> float | None:
        if not (self._progress and self._total):
            return None
        (start, first), (end, last) = self._progress[0], self._progress[-1]
        if end - start < FIRST_SECONDS or last <= first:
            return None
        left = sum(max(0, total - self._done[folder]) for folder, total in self._total.items())
        return left * (end - start) / (last - first)


def in_words(seconds: float) -> str:
    if seconds < 90:
        return "about a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.1f} hours"
