"""A record of what the beam did with one sentence, step by step, made by watching the real search."""

from functools import partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from seq2lab.data.tokenizer import EOS
from seq2lab.errors import UserError
from seq2lab.search.allocation import allocated_beam
from seq2lab.search.beam import Step, beam_search
from seq2lab.search.candidates import best_candidates
from seq2lab.search.phrases import Automaton
from seq2lab.search.scoring import Hypothesis, Scoring
from seq2lab.search.stepper import Stepper

Fate = Literal["kept", "finished", "dropped"]


class Candidate(NamedTuple):
    """A prefix extended by one token, and what the beam did with it."""

    parent: int | None  # the index of its prefix among the previous step's candidates; None at the first step
    token: int
    token_log_prob: float
    log_prob: float  # of the whole prefix, this token included
    score: float  # that log-probability under the length penalty, at this length
    fate: Fate
    bank: float | None = None  # under required phrases, the share of their text that it has written
    allowed: bool = True  # false if it completes a banned phrase, or ends without a required one


class Trace(NamedTuple):
    """The candidates of each step, and the translation that won."""

    steps: list[list[Candidate]]  # best first, so the dropped ones come last
    result: Hypothesis


@torch.inference_mode()
def trace_beam(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    beam_size: int,
    dropped: int = 3,
    phrases: Automaton | None = None,
) -> Trace:
    """Search `source` [1,S], and record each step's survivors and its best few `dropped` candidates.

    Candidates that are still kept at the last step could no longer have beaten the result.
    """
    steps: list[list[Candidate]] = []
    matches = [phrases.start] if phrases else []

    def record(step: Step) -> None:
        length = len(steps) + 1
        # Read from the search itself, since a second top-k might break a tie the other way.
        filled = (torch.maximum(step.after.log_probs, step.ended)[0] > -torch.inf).tolist()
        slots = zip(step.parents[0].tolist(), step.after.tokens[0, :, -1].tolist(), filled, strict=True)
        survivors = [(parent, token) for parent, token, is_filled in slots if is_filled]
        best = best_candidates(step.before.log_probs, step.log_probs, len(survivors) + dropped)
        losers = [
            (parent, token)
            for total, parent, token in zip(*(part[0].tolist() for part in best), strict=True)
            if total > -torch.inf and (parent, token) not in survivors
        ]

        def candidate(parent: int, token: int, fate: Fate) -> Candidate:
            own = step.log_probs[0, parent, token]
            total = step.before.log_probs[0, parent] + own
            score = scoring.score(total, length)
            return Candidate(parent if steps else None, token, float(own), float(total), float(score), fate)

        steps.append(
            [candidate(parent, token, "finished" if token == EOS else "kept") for parent, token in survivors]
            + [candidate(parent, token, "dropped") for parent, token in losers[:dropped]]
        )
        if phrases and steps[-1]:
            parents, tokens = torch.tensor([survivors + losers[:dropped]], device=source.device).unbind(-1)
            match, allowed = phrases.read(matches[-1].of(parents), tokens)
            matches.append(match)
            shares = 1 - phrases.left(match)[0] / max(phrases.most_owed, 1)
            steps[-1] = [
                each._replace(bank=share if phrases.most_owed else None, allowed=is_allowed)
                for each, share, is_allowed in zip(
                    steps[-1], shares.tolist(), allowed[0].tolist(), strict=True
                )
            ]

    search = partial(allocated_beam, automaton=phrases) if phrases else beam_search
    [found] = search(stepper, source, scoring, beam_size=beam_size, watch=record).hypotheses()
    if not found:
        raise UserError(f"A beam of {beam_size} finds no output that meets the phrases. Ask for fewer.")
    return Trace(steps, found[0])
