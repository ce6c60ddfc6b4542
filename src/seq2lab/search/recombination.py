"""Viterbi's rule inside the beam: of the prefixes that end in the same n tokens, keep the best.

To a Markov model of order n they have the same future, so nothing is lost, and a wide enough beam is exact.
An RNN remembers more, so there the rule is a guess that buys variety in the beam.
"""

from functools import partial

import torch
from torch import Tensor

from seq2lab.search.beam import Beam, beam_search
from seq2lab.search.finished import Finished
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Stepper


def recombining_search(
    stepper: Stepper, source: Tensor, scoring: Scoring, beam_size: int, order: int, n_best: int = 1
) -> Finished:
    """A beam search of `source` [B,S] in which no two prefixes end in the same `order` tokens."""
    return beam_search(stepper, source, scoring, beam_size, n_best, prune=partial(_recombine, order=order))


def _recombine(beam: Beam, log_probs: Tensor, order: int) -> Tensor:
    """Rule out the entries of `log_probs` [b,K,V] that lose to a rival with the same ending.

    Rivals add the same token to prefixes that share their last `order` - 1.
    """
    _, width, length = beam.tokens.shape
    tails = beam.tokens[..., max(0, length - order + 1) :]
    same_tail = (tails[:, :, None] == tails[:, None]).all(-1)  # [b,K,K]
    groups = same_tail.byte().argmax(-1)[..., None].expand_as(log_probs)  # the first slot with that tail

    def best_in_group(values: Tensor) -> Tensor:
        return values.scatter_reduce(1, groups, values, "amax", include_self=False).gather(1, groups)

    totals = beam.log_probs[..., None] + log_probs
    # Of rivals that tie, the one in the first slot wins.
    priority = torch.arange(width, 0, -1, device=totals.device, dtype=totals.dtype)[:, None]
    winners = best_in_group(priority * (totals == best_in_group(totals)))
    return log_probs.masked_fill_(winners != priority, -torch.inf)
