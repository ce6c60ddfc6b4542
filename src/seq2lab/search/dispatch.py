"""From the options to the search that they name."""

from collections.abc import Callable

from torch import Tensor

from seq2lab.search.beam import beam_search
from seq2lab.search.exact import exact_search
from seq2lab.search.mbr import rank_by_agreement
from seq2lab.search.options import Options
from seq2lab.search.recombination import recombining_search
from seq2lab.search.sampling import sample
from seq2lab.search.scoring import Hypothesis, Scoring
from seq2lab.search.stepper import Stepper


def run_search(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    options: Options,
    decode: Callable[[list[list[int]]], list[str]],
) -> list[list[Hypothesis]]:
    """The translations of each sentence of `source` [B,S]. MBR compares texts, and so needs `decode`."""
    found = _search(stepper, source, scoring, options, decode)
    return [
        [each._replace(cut=len(each.tokens) + 1 >= limit) for each in hypotheses]
        for hypotheses, limit in zip(found, scoring.limits.tolist(), strict=True)
    ]


def would_be_longer(stepper: Stepper, source: Tensor, unlimited: Scoring, options: Options) -> list[bool]:
    """For each sentence, whether the beam would pass `options.max_length` under the `unlimited` scoring.

    The lengths of its results do not show that: a translation may be complete at just the limit, and under
    the limit a beam may prefer a fragment that ends before it.
    """
    assert options.max_length is not None
    found = beam_search(stepper, source, unlimited, options.beam_size).hypotheses()
    return [len(best.tokens) > options.max_length for [best] in found]


def _search(
    stepper: Stepper,
    source: Tensor,
    scoring: Scoring,
    options: Options,
    decode: Callable[[list[list[int]]], list[str]],
) -> list[list[Hypothesis]]:
    if options.search in ("sample", "mbr"):
        drawn = sample(
            stepper, source, scoring, options.width,
            temperature=options.temperature, top_k=options.top_k, top_p=options.top_p, seed=options.seed,
        )  # fmt: skip
        if options.search == "sample":
            return drawn
        ranks = [rank_by_agreement(decode([each.tokens for each in own])) for own in drawn]
        return [
            [own[place] for place in rank[: options.n_best]] for own, rank in zip(drawn, ranks, strict=True)
        ]

    size, n_best = options.beam_size, options.n_best
    if options.recombine:
        return recombining_search(stepper, source, scoring, size, options.recombine, n_best).hypotheses()
    found = beam_search(stepper, source, scoring, size, n_best).hypotheses()
    if options.search == "exact":
        seeds = [best for [best] in found]
        return [[best] for best in exact_search(stepper, source, scoring, seeds, options.budget)]
    return found
