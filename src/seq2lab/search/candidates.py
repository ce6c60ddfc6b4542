"""Picking the best continuations of a beam."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from seq2lab.core import fast_paths

BLOCK = 64

Choose = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor, Tensor]]  # as `best_candidates` does


def best_candidates(so_far: Tensor, log_probs: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `count` highest sums of `so_far` [B,K] and `log_probs` [B,K,V], best first.

    Returns the sums, the prefixes they continue and their tokens, each [B,count].
    """
    vocab_size = log_probs.shape[-1]
    totals = (so_far[..., None] + log_probs).flatten(1)
    best, index = totals.topk(min(count, totals.shape[1]))
    return best, index // vocab_size, index % vocab_size


def best_candidates_by_blocks(so_far: Tensor, log_probs: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The same as `best_candidates`, and faster on a CPU, whose top-k is slow and whose maximum is not.

    The best `count` entries lie within the `count` blocks that have the highest maxima.
    """
    sentences, _, vocab_size = log_probs.shape
    whole = (vocab_size - 1) // BLOCK * BLOCK
    if whole < 2 * count * BLOCK:
        return best_candidates(so_far, log_probs, count)
    maxima = log_probs[..., :whole].unflatten(-1, (-1, BLOCK)).amax(-1)
    maxima = torch.cat([maxima, log_probs[..., whole:].amax(-1, keepdim=True)], -1)
    _, parents, blocks = best_candidates(so_far, maxima, count)

    tokens = blocks[..., None] * BLOCK + torch.arange(BLOCK, device=blocks.device)  # [B,count,BLOCK]
    index = parents[..., None] * vocab_size + tokens.clamp(max=vocab_size - 1)
    inside = log_probs.flatten(1).gather(1, index.view(sentences, -1)).view(tokens.shape)
    inside = inside.masked_fill(tokens >= vocab_size, -torch.inf)
    best, chosen, offsets = best_candidates(so_far.gather(1, parents), inside, count)
    tokens = blocks.gather(1, chosen) * BLOCK + offsets
    return best, parents.gather(1, chosen), tokens.clamp(max=vocab_size - 1)


def fastest_choice(device: torch.device) -> Choose:
    """Of the two functions above, the one to use on this device."""
    by_blocks = device.type == "cpu" and may_choose("blocks", best_candidates_by_blocks)
    return best_candidates_by_blocks if by_blocks else best_candidates


def may_choose(name: str, fast: Choose) -> bool:
    """Whether this fast path is on, and gives what `best_candidates` does, as that is written now."""
    return fast_paths.enabled(name) and _agrees(name, fast, best_candidates)


@cache
def _agrees(name: str, fast: Choose, plain: Choose) -> bool:
    random = torch.Generator().manual_seed(0)
    probe = torch.randn(4, 3, generator=random), torch.randn(4, 3, 12 * BLOCK, generator=random), 5
    agree = fast_paths.can_be_probed(plain, ("shape", "topk", "min")) and all(
        map(torch.equal, plain(*probe), fast(*probe))
    )
    if not agree:
        fast_paths.report_left_out(name, "best_candidates")
    return agree
