"""Forced decoding: a model's log-probabilities of given translations, token by token."""

from typing import NamedTuple

import torch
from torch import Tensor

from seq2lab.data.tokenizer import BOS, PAD
from seq2lab.search.stepper import Stepper


class ForcedToken(NamedTuple):
    """One token of a given translation."""

    token: int
    log_prob: float
    runners_up: list[tuple[int, float]]  # the likeliest other tokens with their log-probabilities, best first


@torch.inference_mode()
def force(stepper: Stepper, source: Tensor, target: Tensor, runners_up: int = 0) -> list[list[ForcedToken]]:
    """Each token of `target` [B,T], given `source` [B,S]. Rows of both are ended and padded.

    The end token is in the result. These are the model's own probabilities, under no constraint.
    """
    state = stepper.start(source)
    previous = torch.full_like(target[:, 0], BOS)
    steps = []
    for tokens in target.unbind(1):
        log_probs, state = stepper.step(previous, state)
        own = log_probs.gather(1, tokens[:, None])[:, 0]
        others = log_probs.scatter_(1, tokens[:, None], -torch.inf).topk(min(runners_up, log_probs.shape[1]))
        steps.append((tokens, own, others.indices, others.values))
        previous = tokens
    columns = [torch.stack(part, 1).tolist() for part in zip(*steps, strict=True)]
    return [
        [
            ForcedToken(token, own, [pair for pair in zip(*others, strict=True) if pair[1] > -torch.inf])
            for token, own, *others in zip(*row, strict=True)
            if token != PAD
        ]
        for row in zip(*columns, strict=True)
    ]
