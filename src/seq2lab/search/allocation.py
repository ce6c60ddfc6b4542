"""A beam for required and banned phrases: dynamic beam allocation (Post and Vilar 2018; Hu et al. 2019).

Candidates fall into banks by how much required text they still owe, and the banks take turns to fill one
beam. So a hypothesis that has just paid for an unlikely phrase is not crowded out by those that put it off.
Unlike in the papers, a bank passes its turn while one that owes less has a likelier candidate.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.search.beam import Beam, Progress, Step, can_improve, extend, with_ended
from seq2lab.search.candidates import fastest_choice
from seq2lab.search.finished import Finished
from seq2lab.search.options import Options
from seq2lab.search.phrases import Automaton, Match, Phrases, Speller
from seq2lab.search.scoring import IMPOSSIBLE, Hypothesis, Scoring, marking_cuts
from seq2lab.search.stepper import Stepper
from seq2lab.search.stopping import stop_if_unwanted

BREADTH = 6  # each prefix's likeliest tokens that are tried
GRACE = 4  # steps after the likeliest prefix would end, in which others may still put a phrase off
WIDE_BEAM, WIDE_BREADTH = 16, 64  # for a sentence that has found nothing


def search_with_phrases(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    speller: Speller,
    phrases: Sequence[Phrases],
    options: Options,
) -> list[list[Hypothesis]]:
    """A sentence that finds nothing gives up its required phrases, the longest first, and then its bans."""
    found: dict[int, list[Hypothesis]] = {}
    waiting, size, breadth = dict(enumerate(phrases)), options.beam_size, BREADTH
    while waiting:
        rows = torch.tensor([*waiting], device=source.device)
        automaton = speller.automaton([*waiting.values()], source.device)
        given = stepper, source[rows], scoring.select(rows), automaton, size, options.n_best
        found.update(zip(waiting, allocated_beam(*given, breadth=breadth).hypotheses(), strict=True))
        waiting = {row: each for row, each in waiting.items() if not found[row] and any(each)}
        if breadth == WIDE_BREADTH:
            for row, (required, banned) in waiting.items():
                waiting[row] = Phrases((*sorted(required, key=len)[:-1],), banned if required else ())
        size, breadth = max(size, WIDE_BEAM), WIDE_BREADTH
    return marking_cuts([*found.values()], scoring)


def allocated_beam(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    automaton: Automaton,
    beam_size: int,
    n_best: int = 1,
    *,
    breadth: int = BREADTH,
    watch: Callable[[Step], None] | None = None,
) -> Finished:
    """The `n_best` translations that meet their phrases, for each sentence of `source` [B,S]; maybe none."""
    beam, state, finished = Progress.start(stepper, source, beam_size, n_best)
    match, ended, overdue = automaton.start, torch.zeros_like(beam.free), torch.zeros_like(beam.free)
    for length in range(1, scoring.longest_limit + 1):
        stop_if_unwanted()
        count, width = beam.log_probs.shape
        log_probs, state = stepper.step(beam.last(1).flatten(), state)
        log_probs = log_probs.view(count, width, -1)
        advancing = automaton.advancing[match.state].masked_fill(match.owed[..., None] == 0, PAD).flatten(2)
        # A sparse output may give a required token no probability.
        log_probs.scatter_(-1, advancing, log_probs.gather(-1, advancing).clamp(min=IMPOSSIBLE))
        log_probs = scoring.constrain(log_probs, beam.tokens[..., 1:])

        totals, parents, tokens, would_end = _candidates(beam, log_probs, advancing, beam_size, breadth)
        overdue = overdue + (
            (overdue > 0) | would_end.gather(1, beam.log_probs.argmax(1, keepdim=True))[:, 0]
        )
        runs_on = ((would_end | (overdue > GRACE)[:, None]) & match.owed.any(-1)).gather(1, parents)
        match, allowed = automaton.read(match.of(parents), tokens)
        totals = totals.masked_fill(~allowed, -torch.inf)
        # Those that may yet end a banned word have banks of their own, lest they take the whole beam.
        banks = 2 * automaton.left(match) + (automaton.danger[match.state] > 0)
        chosen = _allocate(totals, banks, runs_on, 2 * automaton.most_owed + 2)[:, :beam_size]
        totals, parents, tokens = (part.gather(1, chosen) for part in (totals, parents, tokens))
        rows = parents + width * torch.arange(count, device=source.device)[:, None]
        step = Step(beam, log_probs, parents, rows, *extend(beam, totals, rows, tokens))
        if watch:
            watch(step)
        # A finished hypothesis holds no slot, as the banks need them all.
        beam, match = step.after._replace(free=beam.free), match.of(chosen)
        finished, ended = with_ended(finished, step, scoring), ended + step.ended.isfinite().sum(1)

        leads = scoring.score(beam.log_probs.amax(1), length) > finished.scores[beam.sentences, -1]
        going = can_improve(beam, finished, scoring) & (leads | (ended < beam_size))
        if not len(staying := going.nonzero()[:, 0]):
            break
        state = stepper.select(state, rows[staying].flatten(), None if len(staying) == count else staying)
        beam, scoring = beam.select(staying), scoring.select(staying)
        ended, overdue = ended[staying], overdue[staying]
        match = Match(match.state[staying], match.owed[staying])
    return finished


def _candidates(
    beam: Beam, log_probs: Tensor, advancing: Tensor, beam_size: int, breadth: int
) -> tuple[Tensor, ...]:
    """The likeliest of all, each prefix's likeliest, and the `advancing` tokens [b,K,·] of its phrases.

    Returns their totals, parents and tokens, each [b,C], and whether each prefix's likeliest token is the
    end [b,K]. A candidate that comes again has a total of -inf.
    """
    choose, (count, width, vocab_size) = fastest_choice(log_probs.device), log_probs.shape
    _, parents, tokens = choose(beam.log_probs, log_probs, beam_size)
    *_, likeliest = choose(beam.log_probs.view(-1, 1), log_probs.view(-1, 1, vocab_size), breadth)
    own = torch.cat([likeliest.view(count, width, -1), advancing], -1)
    own = own + vocab_size * torch.arange(width, device=own.device)[:, None]
    index = torch.cat([parents * vocab_size + tokens, own.flatten(1)], 1).sort().values
    totals = beam.log_probs.gather(1, index // vocab_size) + log_probs.flatten(1).gather(1, index)
    totals[:, 1:].masked_fill_(index[:, 1:] == index[:, :-1], -torch.inf)
    return totals, index // vocab_size, index % vocab_size, likeliest[:, 0].view(count, width) == EOS


def _allocate(totals: Tensor, banks: Tensor, runs_on: Tensor, bank_count: int) -> Tensor:
    """The order [b,C] in which candidates get slots. A lower bank owes less.

    The best of the lowest bank is first, so the phrases do get written. Any other's turn is the number of
    likelier candidates that owe no more than it does. Last come those that run on where the model would
    end, as they would only pad the sentence and append a phrase.
    """
    totals, by_total = totals.sort(descending=True, stable=True)
    banks = banks.gather(1, by_total)
    owes_no_more = banks[..., None] <= torch.arange(bank_count, device=banks.device)  # [b,C,banks]
    turns = owes_no_more.cumsum(1, dtype=torch.int32).gather(2, banks[..., None])[..., 0]
    turns += runs_on.gather(1, by_total) * turns.shape[1]
    turns.scatter_(1, banks.masked_fill(totals.isneginf(), bank_count).argmin(1, keepdim=True), 0)
    return by_total.gather(
        1, turns.masked_fill(totals.isneginf(), 2 * turns.shape[1] + 1).argsort(stable=True)
    )
