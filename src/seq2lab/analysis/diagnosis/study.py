"""Why translations go wrong: a verdict for each sentence of a test set, and figures for the whole."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import NamedTuple, cast, get_args

import numpy as np

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.diagnosis.advice import SIGNIFICANT, advise
from seq2lab.analysis.diagnosis.records import Diagnosis, Figures, LengthBand, Search, Sentence, Verdict
from seq2lab.analysis.diagnosis.searches import EXACT, Followed, Results, Searches
from seq2lab.analysis.diagnosis.verdicts import Rival, judge, outscored_by
from seq2lab.analysis.lengths import length_buckets, length_unit
from seq2lab.data.lines import clean
from seq2lab.data.pairs import Example, examples
from seq2lab.data.tokenizer import EOS, UNK, Tokenizer
from seq2lab.errors import UserError
from seq2lab.metrics.base import Metric, References, Statistics
from seq2lab.metrics.bleu import named_tokenizer
from seq2lab.metrics.mismatches import warn_of_mismatches
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.significance import p_value
from seq2lab.search.options import BATCH_SIZE, Budget, Options, choose_options
from seq2lab.settings import check
from seq2lab.translator import Translator

log = logging.getLogger(__name__)

WIDTHS = (1, 2, 4, 8, 16, 32, 64)
# Under a length penalty most sentences spend their whole budget, so it sets the time of a diagnosis.
BUDGET_WITH_PENALTY = 3000


class Line(NamedTuple):
    """A source with the one reference that the diagnosis follows."""

    number: int
    source: str
    reference: str


class Comparison:
    """What each search found under one scoring, by the beam's width, beside the references."""

    def __init__(
        self, results: Mapping[int | None, Results], references: Mapping[int, Rival], tokenizer: Tokenizer
    ) -> None:
        self.results = results
        self.references = references  # by index; only those that a search could write
        self.optima = results[EXACT].hypotheses
        self.found = {
            width: [Rival(clean(tokenizer.decode([each.tokens])[0]), each.score) for each in hypotheses]
            for width, (hypotheses, _) in results.items()
        }

    def winners(self, width: int | None, index: int) -> list[str]:
        return outscored_by(self.found[width][index], self.found[EXACT][index], self.references.get(index))

    def table(self, scorer: Scorer, own_width: int) -> list[Search]:
        [metric] = scorer.metrics.values()
        texts = {width: [text for text, _ in found] for width, found in self.found.items()}
        rows = {width: np.asarray(metric.statistics(texts[width], scorer.references)) for width in texts}
        return [
            Search(
                name={EXACT: "exact", 1: "greedy"}.get(width, f"beam {width}"),
                beam_size=width,
                seconds=seconds,
                search_errors=fmean(bool(self.winners(width, index)) for index in range(len(self.optima))),
                p_value=p_value(metric, rows[width], rows[own_width]),
                **_figures(metric, rows[width], texts[width], scorer.references),
            )
            for width, (_, seconds) in self.results.items()
        ]


def diagnose(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[str | Sequence[str]],
    *,
    metric: str | None = None,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    budget: int | None = None,
    bleu_tokenizer: str | None = None,
    batch_size: int = BATCH_SIZE,
    progress: bool = False,
) -> Diagnosis:
    """Diagnose the model's own beam and length penalty by its own metric, unless others are given.

    Each source has one reference, or a sequence of them.
    """
    spec, tokenizer = translator.model.spec, translator.model.target_tokenizer
    options = choose_options({"beam_size": beam_size, "length_penalty": length_penalty}, spec.search)
    width, penalty = options.beam_size, options.length_penalty
    plain_budget = check(Options.budget if budget is None else budget, Budget, "The budget")
    budget = BUDGET_WITH_PENALTY if budget is None and penalty else plain_budget
    given = _examples(sources, references, spec.group_references)
    translator.warn_of_several_sentences(sources)
    name = metric or spec.metrics[0]
    if bleu_tokenizer and name != "bleu":
        raise UserError("--tokenize is for BLEU. Give --metric bleu, or leave it out.")
    bleu_tokenizer = bleu_tokenizer or named_tokenizer(spec.target_lang, spec.bleu_tokenizer)
    scorer = Scorer([name], given, spec.target_lang, bleu_tokenizer)
    scorer.refuse_unsuitable("--metric accuracy or --metric error_rate.")

    encoded = translator.encode([example.source for example in given.values()])
    scoring = partial(translator.scoring, length_penalty=penalty)
    searches = Searches(translator.stepper, encoded, scoring, batch_size, progress)
    with weights_reused():
        found, plain_found = searches.compare(sorted({*WIDTHS, width}), budget, plain_budget)
        outputs = [
            clean(text) for text in tokenizer.decode([each.tokens for each in found[width].hypotheses])
        ]
        lines = [
            Line(row + 1, source, max(right, key=lambda text: tokenizer.normalise(text) == output))
            for (row, (source, right)), output in zip(given.items(), outputs, strict=True)
        ]
        followed = searches.follow(_writable(tokenizer, lines), width)
    texts = [tokenizer.normalise(line.reference) for line in lines]
    scored = Comparison(found, {p: Rival(texts[p], f.score) for p, f in followed.items()}, tokenizer)
    plain = Comparison(plain_found, {p: Rival(texts[p], f.log_prob) for p, f in followed.items()}, tokenizer)
    sentences = [
        _sentence(line, p, scored, width, followed.get(p), tokenizer) for p, line in enumerate(lines)
    ]
    warn_of_mismatches(outputs, [line.reference for line in lines], "the references", bleu_tokenizer)

    diagnosis = Diagnosis(
        source_lang=spec.source_lang,
        target_lang=spec.target_lang,
        synthetic=spec.synthetic,
        metric=scorer.metrics[name].describe(),
        signature=scorer.metrics[name].signature,
        beam_size=width,
        length_penalty=penalty,
        budget=budget,
        significance=SIGNIFICANT,
        verdicts={verdict: sum(s["verdict"] == verdict for s in sentences) for verdict in get_args(Verdict)},
        searches=scored.table(scorer, width),
        proven=fmean(bool(best.proven) for best in scored.optima),
        without_length_penalty={
            "budget": plain_budget,
            "proven": fmean(bool(best.proven) for best in plain.optima),
            "empty": fmean(bool(best.proven) and not best.tokens for best in plain.optima),
            "searches": plain.table(scorer, width),
        },
        length_unit=length_unit([line.source for line in lines]),
        by_length=_by_length(scorer.metrics[name], list(given.values()), outputs),
        greedy_differs=[s["line"] for s in sentences if s["greedy"] != s["output"]],
        advice=[],
        sentences=sentences,
    )
    diagnosis["advice"] = advise(diagnosis)
    return diagnosis


def _examples(
    sources: Sequence[str], references: Sequence[str | Sequence[str]], grouped: bool
) -> dict[int, Example]:
    if len(sources) != len(references):
        raise UserError(
            f"There are {len(sources)} sources but {len(references)} references. Give one for each."
        )
    several = ([each] if isinstance(each, str) else each for each in references)
    given = examples(((source, *each) for source, each in zip(sources, several, strict=True)), grouped)
    kept = {row: each for row, each in given.items() if clean(each.source) and clean(each.references[0])}
    if not kept:
        raise UserError("There is nothing to diagnose. Give at least one sentence and its reference.")
    if len(kept) < len(given):
        log.warning("Left out %d lines with a blank source or reference.", len(given) - len(kept))
    return kept


def _writable(tokenizer: Tokenizer, lines: Sequence[Line]) -> dict[int, list[int]]:
    """The tokens of each reference that the vocabulary can spell, by index."""
    encoded = tokenizer.encode([tokenizer.normalise(line.reference) for line in lines])
    return {index: tokens for index, tokens in enumerate(encoded) if UNK not in tokens}


def _sentence(
    line: Line, index: int, scored: Comparison, width: int, followed: Followed | None, tokenizer: Tokenizer
) -> Sentence:
    output, best, proven = scored.found[width][index], scored.found[EXACT][index], scored.optima[index].proven
    reference, reference_score = tokenizer.normalise(line.reference), followed.score if followed else None
    verdict, reason = judge(output, best, bool(proven), reference, reference_score)
    # A right output may have spelt the reference in other tokens, and then nothing was lost.
    lost_at = followed.lost_at if followed and verdict != "right" else None
    return Sentence(
        line=line.number,
        source=clean(line.source),
        reference=clean(line.reference),
        output=output.text,
        greedy=scored.found[1][index].text,
        best=best.text,
        verdict=verdict,
        reason=reason,
        outscored_by=scored.winners(width, index),
        output_score=output.score,
        reference_score=reference_score,
        best_score=best.score,
        proven=bool(proven),
        reference_lost_at=lost_at,
        reference_lost_token=(
            tokenizer.labels([*tokenizer.encode([reference])[0], EOS])[lost_at - 1] if lost_at else None
        ),
    )


def _by_length(metric: Metric, given: Sequence[Example], outputs: Sequence[str]) -> list[LengthBand]:
    bands = []
    for shortest, longest, indices in length_buckets([example.source for example in given]):
        texts, references = [outputs[i] for i in indices], [given[i].references for i in indices]
        figures = _figures(metric, np.asarray(metric.statistics(texts, references)), texts, references)
        bands.append(LengthBand(shortest=shortest, longest=longest, sentences=len(indices), **figures))
    return bands


def _figures(metric: Metric, rows: Statistics, outputs: Sequence[str], references: References) -> Figures:
    score = float(metric.score(rows.sum(0)))
    ratio = sum(map(len, outputs)) / sum(len(each[0]) for each in references)
    ratio = metric.extras(rows.sum(0)).get("length_ratio", ratio)
    return cast(Figures, {"score": score, metric.name: score, "length_ratio": ratio})
