"""Making the next batch in a thread, while a GPU is fed with this one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(batches: Iterator[T]) -> Iterator[T]:
    """`batches` must use no global random generator, and not CUDA, whose current device is each thread's."""
    with ThreadPoolExecutor(1, "seq2lab batches") as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch
