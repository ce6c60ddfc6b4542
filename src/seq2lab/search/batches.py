"""Working through many sentences in batches that fit the memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from seq2lab.core.threads import adapt_to_load
from seq2lab.data.batching import batches_by_length
from seq2lab.errors import UserError, is_out_of_memory
from seq2lab.settings import Count, check

T = TypeVar("T")

# Source tokens times hypotheses in one batch, which bounds memory when either is large.
BATCH_BUDGET = 40_000


def in_batches(
    work: Callable[[list[int]], Sequence[T]],
    lengths: Mapping[int, int],
    batch_size: int,
    width: int = 1,
    progress: Callable[[int], object] | None = None,
) -> dict[int, T]:
    """What `work` gives for each index in `lengths`, called with batches of about one length.

    `width` is the hypotheses for each sentence. `progress` is told the size of each batch that is done.
    """
    batch_size = check(batch_size, Count, "The batch size")
    indices = list(lengths)
    results: dict[int, T] = {}
    for rows in batches_by_length(list(lengths.values()), batch_size, BATCH_BUDGET // width):
        adapt_to_load()
        batch = [indices[row] for row in rows]
        results.update(zip(batch, _halving(work, batch), strict=True))
        if progress:
            progress(len(batch))
    return results


def _halving(work: Callable[[list[int]], Sequence[T]], batch: list[int]) -> Sequence[T]:
    try:
        return work(batch)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        if len(batch) == 1:
            raise UserError("One sentence does not fit the device's memory. Use a smaller beam.") from None
    # Outside the handler, whose traceback would keep the failed batch's tensors alive.
    middle = len(batch) // 2
    return [*_halving(work, batch[:middle]), *_halving(work, batch[middle:])]
