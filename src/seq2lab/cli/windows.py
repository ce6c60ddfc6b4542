"""Taking a long input a window of lines at a time. The lines of a window are sorted by length and batched."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from queue import Empty, Queue
from typing import TypeVar

T = TypeVar("T")

BATCHES_AT_ONCE = 16
GATHERING_SECONDS = 0.02  # how long a line from a pipe waits for others to join its window


def window_size(batch_size: int) -> int:
    return 1 if batch_size == 1 else batch_size * BATCHES_AT_ONCE


def full_windows(lines: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(lines)
    return iter(lambda: list(islice(remaining, size)), [])


def arrived_windows(lines: Iterable[str], size: int) -> Iterator[list[str]]:
    """Up to `size` lines that have arrived, without waiting for more. A thread reads ahead."""
    queue: Queue[str | Exception | None] = Queue(size)  # None marks the end

    def read() -> None:
        try:
            for line in lines:
                queue.put(line)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [queue.get()]
        deadline = time.monotonic() + GATHERING_SECONDS
        with suppress(Empty):
            while len(items) < size and isinstance(items[-1], str):
                items.append(queue.get(timeout=max(0, deadline - time.monotonic())))
        if window := [item for item in items if isinstance(item, str)]:
            yield window
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return
