"""Why translations go wrong: a verdict for each sentence of a test set, and figures for the whole."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple, get_args

import numpy as np

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.diagnosis.advice import SIGNIFICANT, advise
from seq2lab.analysis.diagnosis.records import Diagnosis, LengthBand, Search, Sentence, Verdict
from seq2lab.analysis.diagnosis.searches import EXACT, Followed, Results, Searches
from seq2lab.analysis.diagnosis.verdicts import Rival, judge, outscored_by
from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.data.tokenizer import EOS, UNK, Tokenizer
from seq2lab.errors import UserError
from seq2lab.metrics.bleu_counts import BleuCounter, Counts, bleu, length_ratio, p_value
from seq2lab.metrics.corpus_scores import Metrics
from seq2lab.metrics.mismatches import warn_of_mismatches
from seq2lab.search.options import BATCH_SIZE, Budget, Options, choose_options
from seq2lab.settings import check
from seq2lab.translator import Translator

log = logging.getLogger(__name__)

WIDTHS = (1, 2, 4, 8, 16, 32, 64)
# Under a length penalty most sentences spend their whole budget, so it sets the time of a diagnosis.
BUDGET_WITH_PENALTY = 3000
BAND_ENDS = (5, 10, 15, 20, 30, 50, 100)  # of source lengths, in words


class Line(NamedTuple):
    number: int
    source: str
    reference: str


class Comparison:
    """What each search found under one scoring, by the beam's width, beside the references."""

    def __init__(
        self, results: Mapping[int | None, Results], references: Mapping[int, Rival], tokenizer: Tokenizer
    ) -> None:
        self.results = results
        self.references = references  # by place; only those that a search could write
        self.optima = results[EXACT].hypotheses
        self.found = {
            width: [Rival(clean(tokenizer.decode([each.tokens])[0]), each.score) for each in hypotheses]
            for width, (hypotheses, _) in results.items()
        }

    def winners(self, width: int | None, place: int) -> list[str]:
        return outscored_by(self.found[width][place], self.found[EXACT][place], self.references.get(place))

    def table(self, counter: BleuCounter, own_width: int) -> list[Search]:
        counts = {width: counter.counts([text for text, _ in found]) for width, found in self.found.items()}
        return [
            Search(
                name={EXACT: "exact", 1: "greedy"}.get(width, f"beam {width}"),
                beam_size=width,
                bleu=bleu(counts[width]),
                length_ratio=length_ratio(counts[width]),
                seconds=seconds,
                search_errors=fmean(bool(self.winners(width, place)) for place in range(len(self.optima))),
                p_value=p_value(counts[width], counts[own_width]),
            )
            for width, (_, seconds) in self.results.items()
        ]


def diagnose(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[str],
    *,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    budget: int | None = None,
    bleu_tokenizer: str | None = None,
    batch_size: int = BATCH_SIZE,
    progress: bool = False,
) -> Diagnosis:
    """Diagnose the model's own beam and length penalty with its BLEU tokenizer, unless others are given."""
    spec, tokenizer = translator.model.spec, translator.model.target_tokenizer
    options = choose_options({"beam_size": beam_size, "length_penalty": length_penalty}, spec.search)
    width, penalty = options.beam_size, options.length_penalty
    plain_budget = check(Options.budget if budget is None else budget, Budget, "The budget")
    budget = BUDGET_WITH_PENALTY if budget is None and penalty else plain_budget
    lines = _lines(sources, references)
    translator.warn_of_several_sentences(sources)
    if bleu_tokenizer:
        metrics = Metrics(spec.target_lang, bleu_tokenizer)
    else:
        metrics = Metrics.of_model(spec.target_lang, spec.bleu_tokenizer)
    raw_references = [line.reference for line in lines]
    metrics.check_references(raw_references)
    counter = BleuCounter(metrics, raw_references)

    encoded = translator.encode([line.source for line in lines])
    scoring = partial(translator.scoring, length_penalty=penalty)
    searches = Searches(translator.stepper, encoded, scoring, batch_size, progress)
    with weights_reused():
        followed = searches.follow(_writable(tokenizer, lines), width)
        found, plain_found = searches.compare(sorted({*WIDTHS, width}), budget, plain_budget)
    texts = [tokenizer.normalise(line.reference) for line in lines]
    scored = Comparison(found, {p: Rival(texts[p], f.score) for p, f in followed.items()}, tokenizer)
    plain = Comparison(plain_found, {p: Rival(texts[p], f.log_prob) for p, f in followed.items()}, tokenizer)
    sentences = [
        _sentence(line, p, scored, width, followed.get(p), tokenizer) for p, line in enumerate(lines)
    ]
    outputs = [sentence["output"] for sentence in sentences]
    warn_of_mismatches(outputs, raw_references, "the references", metrics.tokenizer)

    diagnosis = Diagnosis(
        source_lang=spec.source_lang,
        target_lang=spec.target_lang,
        synthetic=spec.synthetic,
        signature=metrics.score(outputs[:1], [texts[:1]]).signature,
        beam_size=width,
        length_penalty=penalty,
        budget=budget,
        significance=SIGNIFICANT,
        verdicts={verdict: sum(s["verdict"] == verdict for s in sentences) for verdict in get_args(Verdict)},
        searches=scored.table(counter, width),
        proven=fmean(bool(best.proven) for best in scored.optima),
        without_length_penalty={
            "budget": plain_budget,
            "proven": fmean(bool(best.proven) for best in plain.optima),
            "empty": fmean(bool(best.proven) and not best.tokens for best in plain.optima),
            "searches": plain.table(counter, width),
        },
        by_length=_by_length(lines, counter.counts(outputs)),
        greedy_differs=[s["line"] for s in sentences if s["greedy"] != s["output"]],
        advice=[],
        sentences=sentences,
    )
    diagnosis["advice"] = advise(diagnosis)
    return diagnosis


def _lines(sources: Sequence[str], references: Sequence[str]) -> list[Line]:
    if len(sources) != len(references):
        raise UserError(
            f"There are {len(sources)} sources but {len(references)} references. Give one for each."
        )
    numbered = (Line(number, *pair) for number, pair in enumerate(zip(sources, references, strict=True), 1))
    lines = [line for line in numbered if clean(line.source) and clean(line.reference)]
    if not lines:
        raise UserError("There is nothing to diagnose. Give at least one sentence and its reference.")
    if len(lines) < len(sources):
        log.warning("Left out %d lines with a blank source or reference.", len(sources) - len(lines))
    return lines


def _writable(tokenizer: Tokenizer, lines: Sequence[Line]) -> dict[int, list[int]]:
    """The tokens of each reference that the vocabulary can spell, by place."""
    encoded = tokenizer.encode([tokenizer.normalise(line.reference) for line in lines])
    return {place: tokens for place, tokens in enumerate(encoded) if UNK not in tokens}


def _sentence(
    line: Line, place: int, scored: Comparison, width: int, followed: Followed | None, tokenizer: Tokenizer
) -> Sentence:
    output, best, proven = scored.found[width][place], scored.found[EXACT][place], scored.optima[place].proven
    reference, reference_score = tokenizer.normalise(line.reference), followed.score if followed else None
    verdict, reason = judge(output, best, bool(proven), reference, reference_score)
    # A right output may have spelt the reference in other tokens, and then nothing was lost.
    lost_at = followed.lost_at if followed and verdict != "right" else None
    return Sentence(
        line=line.number,
        source=clean(line.source),
        reference=clean(line.reference),
        output=output.text,
        greedy=scored.found[1][place].text,
        best=best.text,
        verdict=verdict,
        reason=reason,
        outscored_by=scored.winners(width, place),
        output_score=output.score,
        reference_score=reference_score,
        best_score=best.score,
        proven=bool(proven),
        reference_lost_at=lost_at,
        reference_lost_token=(
            tokenizer.labels([*tokenizer.encode([reference])[0], EOS])[lost_at - 1] if lost_at else None
        ),
    )


def _by_length(lines: Sequence[Line], counts: Counts) -> list[LengthBand]:
    lengths = np.array([length(clean(line.source)) for line in lines])
    bands = np.searchsorted(BAND_ENDS, lengths)
    return [
        LengthBand(
            shortest=int(lengths[inside].min()),
            longest=int(lengths[inside].max()),
            sentences=int(inside.sum()),
            bleu=bleu(counts[inside]),
            length_ratio=length_ratio(counts[inside]),
        )
        for inside in (bands == band for band in np.unique(bands))
    ]
