"""Beam search for a whole batch at once, on the model's device. Greedy search is a beam of one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seq2lab.core import fast_paths
from seq2lab.data.tokenizer import BOS, EOS
from seq2lab.search.candidates import Choose, fastest_choice
from seq2lab.search.finished import Finished
from seq2lab.search.prefixes import Length, appended, last
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Stepper
from seq2lab.search.stopping import stop_if_unwanted

# Asking a GPU whether the search is over makes the host wait for it, so it is asked only now and then.
STEPS_BETWEEN_CHECKS = 8


class Beam(NamedTuple):
    """The live hypotheses of the b sentences that are still being searched."""

    sentences: Tensor  # [b] their indices in the batch
    tokens: Tensor  # [b,K,1+t] the start token, then the prefix
    log_probs: Tensor  # [b,K] -inf in a slot without a live hypothesis
    free: Tensor  # [b] slots that no finished hypothesis holds
    length: Length  # t

    def last(self, count: int) -> Tensor:
        """Each prefix's last tokens [b,K,count]. The start token fills up a shorter one."""
        return last(self.tokens, 1 + self.length, count)

    def select(self, which: Tensor) -> "Beam":
        sentences, tokens, log_probs, free = (part.index_select(0, which) for part in self[:4])
        return Beam(sentences, tokens, log_probs, free, self.length)


class Step(NamedTuple):
    """One step of the search, as `watch` is given it."""

    before: Beam
    log_probs: Tensor  # [b,K,V] of the token after each prefix of `before`
    parents: Tensor  # [b,K] for each slot of `after`, the slot of `before` that it continues
    rows: Tensor  # [b,K] the same, as rows of the model's state
    after: Beam
    ended: Tensor  # [b,K] the log-probability in each slot of `after` that has just finished; else -inf


class Progress(NamedTuple):
    """All that a search hands from one step to the next."""

    beam: Beam
    state: Any  # the model's, with a row for each of the beam's slots
    finished: Finished

    @classmethod
    def start(cls, stepper: Stepper, source: Tensor, beam_size: int, n_best: int) -> "Progress":
        """Each sentence has one prefix, which is empty."""
        count, device = len(source), source.device
        beam = Beam(
            sentences=torch.arange(count, device=device),
            tokens=torch.full((count, 1, 1), BOS, device=device),
            log_probs=torch.zeros(count, 1, device=device),
            free=torch.full((count,), beam_size, device=device),
            length=0,
        )
        return cls(beam, stepper.start(source), Finished.empty(count, n_best, device))


Prune = Callable[[Beam, Tensor], Tensor]  # rules out some of the log-probabilities [b,K,V] after a beam
BeamSearch = Callable[..., Finished]  # takes the arguments of `beam_search` from `source` to `prune`


def beam_search(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    beam_size: int,
    n_best: int = 1,
    *,
    prune: Prune | None = None,
    watch: Callable[[Step], None] | None = None,
    choose: Choose | None = None,
) -> Finished:
    """The `n_best` translations that a beam finds for each sentence of `source` [B,S].

    `watch` is shown each step, and none after the search is over.
    """
    choose = choose or fastest_choice(source.device)
    steps_between_checks = 1 if source.is_cpu or watch else STEPS_BETWEEN_CHECKS
    shrink = source.is_cpu and fast_paths.enabled("shrink")
    beam, state, finished = Progress.start(stepper, source, beam_size, n_best)
    for length in range(1, scoring.longest_limit + 1):
        stop_if_unwanted()
        step, state = advance(stepper, beam, state, scoring, beam_size, prune, choose)
        if watch:
            watch(step)
        beam, rows, finished = step.after, step.rows, with_ended(finished, step, scoring)
        del step  # so that the next log-probabilities can take the memory of these

        going = can_improve(beam, finished, scoring)
        if length % steps_between_checks == 0 and not going.any():
            break
        if shrink and not going.all():
            staying = going.nonzero()[:, 0]
            beam, scoring = beam.select(staying), scoring.select(staying)
            state = stepper.select(state, rows[staying].flatten(), staying)
        else:
            state = stepper.select(state, rows.flatten())
    return finished


def advance(
    stepper: Stepper,
    beam: Beam,
    state: Any,
    scoring: Scoring,
    beam_size: int,
    prune: Prune | None,
    choose: Choose,
) -> tuple[Step, Any]:
    """Extend the prefixes by a token. Of the new state, the caller selects the step's `rows`."""
    count, width = beam.log_probs.shape
    log_probs, state = stepper.step(beam.last(1).flatten(), state)
    log_probs = scoring.constrain(log_probs.view(count, width, -1), beam.tokens[..., 1:], beam.length)
    if prune:
        log_probs = prune(beam, log_probs)
    totals, parents, tokens = choose(beam.log_probs, log_probs, beam_size)
    rows = parents + width * torch.arange(count, device=parents.device)[:, None]
    return Step(beam, log_probs, parents, rows, *extend(beam, totals, rows, tokens)), state


def with_ended(finished: Finished, step: Step, scoring: Scoring) -> Finished:
    """The best of `finished` and of the hypotheses that have ended in this step."""
    beam = step.after
    return finished.offered(
        beam.sentences, beam.tokens[..., 1:], step.ended, scoring.score(step.ended, beam.length)
    )


def can_improve(beam: Beam, finished: Finished, scoring: Scoring) -> Tensor:
    """[b] false once no live prefix can overtake the sentence's n-th best finished hypothesis."""
    return scoring.bound(beam.log_probs).amax(1) > finished.scores[beam.sentences, -1]


def extend(beam: Beam, totals: Tensor, rows: Tensor, tokens: Tensor) -> tuple[Beam, Tensor]:
    """Fill the free slots with the best candidates [b,K]. Those that end are finished, and hold their slots.

    Returns the new beam, and the log-probabilities [b,K] of those that end, with -inf for the others.
    """
    rank = torch.arange(totals.shape[1], device=totals.device)
    kept = (rank < beam.free[:, None]) & (totals > -torch.inf)
    ends = kept & (tokens == EOS)
    prefixes = beam.tokens.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
    extended = appended(prefixes, 1 + beam.length, tokens)
    live = totals.masked_fill(ends | ~kept, -torch.inf)
    ended = totals.masked_fill(~ends, -torch.inf)
    return Beam(beam.sentences, extended, live, beam.free - ends.sum(1), beam.length + 1), ended
