"""Viterbi's rule inside the beam: of the prefixes that end in the same n tokens, keep the best.

To a Markov model of order n they have the same future, so nothing is lost, and a wide enough beam is exact.
An RNN remembers more, so there the rule is an approximation that makes the beam more varied.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from seq2lab.search.beam import Beam


class Recombination(NamedTuple):
    """A `prune` for the beam. Rivals add the same token to prefixes that share their last `order` - 1."""

    order: int

    def __call__(self, beam: Beam, log_probs: Tensor) -> Tensor:
        """Rule out the entries of `log_probs` [b,K,V] that a rival outscores."""
        _, width, length = beam.tokens.shape
        tails = beam.last(min(self.order - 1, length))
        same_tail = (tails[:, :, None] == tails[:, None]).all(-1)  # [b,K,K]
        groups = same_tail.byte().argmax(-1)[..., None].expand_as(log_probs)  # the first slot with that tail

        def best_in_group(values: Tensor) -> Tensor:
            return values.scatter_reduce(1, groups, values, "amax", include_self=False).gather(1, groups)

        totals = beam.log_probs[..., None] + log_probs
        # Of rivals that tie, the one in the first slot wins.
        priority = torch.arange(width, 0, -1, device=totals.device, dtype=totals.dtype)[:, None]
        winners = best_in_group(priority * (totals == best_in_group(totals)))
        return log_probs.masked_fill_(winners != priority, -torch.inf)
