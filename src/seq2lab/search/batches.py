"""Working through many sentences in batches that fit the memory."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TypeVar

import torch

from seq2lab.core.gpus import free_bytes, tf32
from seq2lab.core.threads import adapt_to_load
from seq2lab.data.batching import batches_by_length
from seq2lab.errors import UserError, is_out_of_memory
from seq2lab.search.options import BATCH_SIZE
from seq2lab.settings import Count, check

T = TypeVar("T")

# Source tokens times hypotheses in one batch, which bounds memory when either is large.
BATCH_BUDGET = 40_000
# On CUDA the budget follows the free memory. A token may take this much in a base Transformer's caches.
CUDA_BATCH_SIZE, BYTES_FOR_A_TOKEN = 1024, 100_000


def default_batch_size(device: torch.device | None) -> int:
    return CUDA_BATCH_SIZE if device and device.type == "cuda" else BATCH_SIZE


def in_batches(
    work: Callable[[list[int]], Sequence[T]],
    lengths: Mapping[int, int],
    batch_size: int | None,
    width: int = 1,
    progress: Callable[[int], object] | None = None,
    device: torch.device | None = None,
) -> dict[int, T]:
    """What `work` gives for each index in `lengths`, called with batches of about one length.

    `width` is the hypotheses for each sentence. `progress` is told the size of each batch that is done.
    With a `device`, the batches suit it, and a `batch_size` is the user's, who is told if it does not fit.
    """
    size = default_batch_size(device) if batch_size is None else check(batch_size, Count, "The batch size")
    indices, budget, given = list(lengths), BATCH_BUDGET, batch_size if device else None
    if device and device.type == "cuda":
        budget = max(budget, free_bytes(device) // BYTES_FOR_A_TOKEN)
    results: dict[int, T] = {}
    for rows in batches_by_length(list(lengths.values()), size, budget // width):
        adapt_to_load()
        batch = [indices[row] for row in rows]
        if given and len(batch) < min(size, len(indices) - len(results)):
            _report_smaller(given)
        with tf32(False):  # so that a GPU finds what a CPU does
            results.update(zip(batch, _halving(work, batch, given), strict=True))
        if progress:
            progress(len(batch))
    return results


@cache
def _report_smaller(size: int) -> None:
    logging.getLogger(__name__).warning(f"The batch size of {size:,} was lowered to fit the memory.")


def _halving(work: Callable[[list[int]], Sequence[T]], batch: list[int], given: int | None) -> Sequence[T]:
    try:
        return work(batch)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise UserError("One sentence does not fit the device's memory. Use a smaller beam.") from None
    if given:
        _report_smaller(given)
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    middle = len(batch) // 2
    return [*_halving(work, batch[:middle], given), *_halving(work, batch[middle:], given)]
