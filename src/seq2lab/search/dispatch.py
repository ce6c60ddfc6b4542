"""Running the search that the options name."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from seq2lab.search.beam import BeamSearch, beam_search
from seq2lab.search.exact import exact_search
from seq2lab.search.mbr import rank_by_agreement
from seq2lab.search.options import SAMPLING, Options
from seq2lab.search.recombination import Recombination
from seq2lab.search.sampling import sample
from seq2lab.search.scoring import Hypothesis, Scoring, marking_cuts
from seq2lab.search.stepper import Stepper


def run_search(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    options: Options,
    decode: Callable[[list[list[int]]], list[str]],
    beam: BeamSearch | None = None,
) -> list[list[Hypothesis]]:
    """The translations of each sentence of `source` [B,S]. MBR compares texts, and so needs `decode`.

    `beam` may be a faster form of the stepper's beam search.
    """
    if options.search in SAMPLING:
        found = sample(
            stepper, source, scoring, options.width,
            temperature=options.temperature, top_k=options.top_k, top_p=options.top_p, seed=options.seed,
        )  # fmt: skip
    else:
        beam = beam or partial(beam_search, stepper)
        prune = Recombination(options.recombine) if options.recombine else None
        found = beam(source, scoring, options.width, options.n_best, prune=prune).hypotheses()

    if options.search == "exact":
        seeds = [best for [best] in found]
        found = [[best] for best in exact_search(stepper, source, scoring, seeds, options.budget)]
    elif options.search == "mbr":
        for samples in found:
            ranking = rank_by_agreement(decode([each.tokens for each in samples]))
            samples[:] = [samples[index] for index in ranking[: options.n_best]]
    return marking_cuts(found, scoring)
