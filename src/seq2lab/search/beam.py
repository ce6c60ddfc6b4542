"""Beam search for a whole batch at once, on the model's device. Greedy search is a beam of one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from seq2lab import fast_paths
from seq2lab.data.tokenizer import BOS, EOS
from seq2lab.search.candidates import best_candidates, best_candidates_by_blocks, blocks_agree
from seq2lab.search.finished import Finished
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Stepper

# Asking a GPU whether the search is over makes the host wait for it, so it is asked only now and then.
STEPS_BETWEEN_CHECKS = 8


class Beam(NamedTuple):
    """The live hypotheses of the b sentences that are still being searched."""

    sentences: Tensor  # [b] their indices in the batch
    tokens: Tensor  # [b,K,1+t] the start token, then the prefix
    log_probs: Tensor  # [b,K] -inf in a slot without a live hypothesis
    free: Tensor  # [b] slots that no finished hypothesis holds

    def select(self, which: Tensor) -> "Beam":
        return Beam(*(part[which] for part in self))


class Step(NamedTuple):
    """One step of the search, as `watch` is given it."""

    before: Beam
    log_probs: Tensor  # [b,K,V] of the token after each prefix of `before`
    parents: Tensor  # [b,K] for each slot of `after`, the slot of `before` that it continues
    after: Beam
    ended: Tensor  # [b,K] the log-probability in each slot of `after` that has just finished; else -inf


def beam_search(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    beam_size: int,
    n_best: int = 1,
    *,
    prune: Callable[[Beam, Tensor], Tensor] | None = None,
    watch: Callable[[Step], None] | None = None,
) -> Finished:
    """The `n_best` translations that a beam finds for each sentence of `source` [B,S].

    `prune` may rule out candidates, given the beam and their log-probabilities. `watch` is shown each step.
    """
    count, device = len(source), source.device
    on_cpu = device.type == "cpu"
    by_blocks = on_cpu and fast_paths.enabled("blocks") and blocks_agree()
    choose = best_candidates_by_blocks if by_blocks else best_candidates
    shrink = on_cpu and fast_paths.enabled("shrink")
    state = stepper.start(source)
    finished = Finished(count, n_best, device)
    beam = Beam(
        sentences=torch.arange(count, device=device),
        tokens=torch.full((count, 1, 1), BOS, device=device),
        log_probs=torch.zeros(count, 1, device=device),
        free=torch.full((count,), beam_size, device=device),
    )
    for length in range(1, scoring.longest_limit + 1):
        count, width = beam.log_probs.shape
        log_probs, state = stepper.step(beam.tokens[..., -1].flatten(), state)
        log_probs = scoring.constrain(log_probs.view(count, width, -1), beam.tokens[..., 1:])
        if prune:
            log_probs = prune(beam, log_probs)
        totals, parents, tokens = choose(beam.log_probs, log_probs, beam_size)
        before = beam
        beam, ended = _extend(before, totals, parents, tokens)
        finished.offer(beam.sentences, beam.tokens[..., 1:], ended, scoring.score(ended, length))
        if watch:
            watch(Step(before, log_probs, parents, beam, ended))
        rows = parents + width * torch.arange(count, device=device)[:, None]

        # A sentence is over when no live prefix can overtake its n-th best finished hypothesis.
        going = scoring.bound(beam.log_probs).amax(1) > finished.scores[beam.sentences, -1]
        if (on_cpu or length % STEPS_BETWEEN_CHECKS == 0) and not going.any():
            break
        if shrink and not going.all():
            staying = going.nonzero()[:, 0]
            beam, scoring = beam.select(staying), scoring.select(staying)
            state = stepper.select(state, rows[staying].flatten(), staying)
        else:
            state = stepper.select(state, rows.flatten())
    return finished


def _extend(beam: Beam, totals: Tensor, parents: Tensor, tokens: Tensor) -> tuple[Beam, Tensor]:
    """Fill the free slots with the best candidates [b,K]. Those that end are finished, and hold their slots.

    Returns the new beam, and the log-probabilities [b,K] of those that end, with -inf for the others.
    """
    rank = torch.arange(totals.shape[1], device=totals.device)
    kept = (rank < beam.free[:, None]) & (totals > -torch.inf)
    ends = kept & (tokens == EOS)
    extended = torch.cat([beam.tokens.take_along_dim(parents[..., None], 1), tokens[..., None]], -1)
    live = totals.masked_fill(ends | ~kept, -torch.inf)
    ended = totals.masked_fill(~ends, -torch.inf)
    return Beam(beam.sentences, extended, live, beam.free - ends.sum(1)), ended
