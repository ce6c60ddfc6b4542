"""The beam search with fixed shapes, so that blocks of its steps can be replayed as CUDA graphs.

The steps are those of `search/beam.py`. After the first, all that would grow is given its full size, and
the steps are counted on the device. Batches are padded to a few shapes, and each shape has one graph.
"""

import logging
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map

from seq2lab.accelerate.cuda.graphs import Graphs, padded_size
from seq2lab.accelerate.reuse import nothing_reused
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.search import candidates
from seq2lab.search.beam import (
    STEPS_BETWEEN_CHECKS,
    BeamSearch,
    Progress,
    Prune,
    advance,
    can_improve,
    with_ended,
)
from seq2lab.search.finished import Finished
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Stepper

log = logging.getLogger(__name__)


class GraphedBeam:
    """A `BeamSearch` with `stepper`, which is made of `networks`. Their weights may change in place.

    `eager` takes over once a step turns out to do what a graph cannot hold.
    """

    def __init__(self, stepper: Stepper, networks: Sequence[nn.Module], eager: BeamSearch) -> None:
        self.stepper, self.eager = stepper, eager
        device = next(networks[0].parameters()).device
        self.graphs = Graphs(partial(_steps, stepper), device, "The search", networks)

    def __call__(
        self, source: Tensor, scoring: Scoring, beam_size: int, n_best: int = 1, *, prune: Prune | None = None
    ) -> Finished:
        if self.graphs.why_eager:
            return self.eager(source, scoring, beam_size, n_best, prune=prune)
        count, longest_limit = len(source), scoring.longest_limit
        room = _rounded_up(longest_limit + STEPS_BETWEEN_CHECKS)  # the last block may pass the limit
        source, scoring = _padded(source, scoring, room)
        # The first step has other shapes, as it widens one row for each sentence to a beam.
        progress = Progress.start(self.stepper, source, beam_size, n_best)
        progress = _with_room(_steps(self.stepper, progress, scoring, beam_size, prune, 1)[0], room)
        for _ in range(1, longest_limit, STEPS_BETWEEN_CHECKS):
            progress, going = self.graphs(progress, scoring, beam_size, prune, STEPS_BETWEEN_CHECKS)
            if not going:
                break
        return Finished(*(part[:count] for part in progress.finished))


@cache
def report_eager(search: str) -> None:
    log.warning("The %s search runs eagerly, without graphs: only the beam has fixed shapes.", search)


def _steps(
    stepper: Stepper, progress: Progress, scoring: Scoring, beam_size: int, prune: Prune | None, count: int
) -> tuple[Progress, Tensor]:
    """Take `count` steps. Also says whether the search must go on."""
    beam, state, finished = progress
    with nothing_reused():  # a graph would keep what was derived from the weights of its capture
        for _ in range(count):
            step, state = advance(stepper, beam, state, scoring, beam_size, prune, candidates.best_candidates)
            beam, finished = step.after, with_ended(finished, step, scoring)
            state = stepper.select(state, step.rows.flatten())
    return Progress(beam, state, finished), can_improve(beam, finished, scoring).any()


def _rounded_up(size: int) -> int:
    """A power of two while that costs a GPU little. A search is short, and a capture must pay for itself."""
    return padded_size(size) if size > 64 else 1 << (size - 1).bit_length()


def _padded(source: Tensor, scoring: Scoring, room: int) -> tuple[Tensor, Scoring]:
    """Copies of the last sentence fill the batch. Only tokens can be padded: a picture has its one size."""
    sentences = torch.arange(_rounded_up(len(source)), device=source.device).clamp(max=len(source) - 1)
    source, scoring = source[sentences], scoring.select(sentences)
    if not source.is_floating_point():
        source = _widened(source, _rounded_up(source.shape[1]), PAD)
    forced = _widened(scoring.forced, room, PAD) if scoring.forced.shape[1] else scoring.forced
    return source, scoring._replace(forced=forced, shortest_limit=1, longest_limit=room)


def _with_room(progress: Progress, room: int) -> Progress:
    """The same, with buffers for `room` tokens. A part of the state that grows has `with_room` for this."""
    beam, state, finished = progress
    length = beam.tokens.new_full((), int(beam.length))

    def grows(part: Any) -> bool:
        return hasattr(part, "with_room")

    return Progress(
        beam._replace(tokens=_widened(beam.tokens, 1 + room, PAD), length=length),
        tree_map(lambda part: part.with_room(room) if grows(part) else part, state, is_leaf=grows),
        finished._replace(tokens=_widened(finished.tokens, room, EOS)),
    )


def _widened(tokens: Tensor, width: int, filler: int) -> Tensor:
    return functional.pad(tokens, (0, width - tokens.shape[-1]), value=filler)
