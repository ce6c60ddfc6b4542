"""The best continuations of a beam, from one pass over the log-probabilities on a CPU."""

import torch
from torch import Tensor

from seq2lab.accelerate.cpu import kernels
from seq2lab.search import candidates

MOST_CANDIDATES = 128  # the kernel sorts by insertion


def best_candidates_by_kernel(so_far: Tensor, log_probs: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The same as `best_candidates`."""
    sentences, width, vocab_size = log_probs.shape
    fits = count <= min(MOST_CANDIDATES, width * vocab_size) and so_far.shape == (sentences, width)
    if not (fits and kernels.can_handle(so_far, log_probs)):
        return candidates.best_candidates(so_far, log_probs, count)
    totals = so_far.new_empty(sentences, count)
    parents, tokens = torch.empty(2, sentences, count, dtype=torch.long)
    given = so_far.contiguous(), log_probs.contiguous()
    kernels.call("best_candidates", *given, totals, parents, tokens, *log_probs.shape, count)
    return totals, parents, tokens
