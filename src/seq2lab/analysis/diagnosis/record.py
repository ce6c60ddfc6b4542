"""The record that `seq2lab diagnose --json` prints: a verdict for each source, and figures for the set.

Shares run from 0 to 1. A `score` is that of the `metric`.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any

import torch

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.diagnosis.advice import SIGNIFICANT, advise, answer
from seq2lab.analysis.diagnosis.searches import EXACT, ByWidth, Searches
from seq2lab.analysis.diagnosis.verdicts import VERDICTS, Followed, judge, outscoring
from seq2lab.analysis.evaluation import model_scorer
from seq2lab.analysis.lengths import by_length
from seq2lab.analysis.mix_ups import mix_ups, warn_of_mismatches
from seq2lab.data.lines import clean
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translation, Translator
from seq2lab.metrics.base import Statistics, stored_name
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.significance import p_value
from seq2lab.report.sources import described
from seq2lab.search.options import BUDGET_FOR_DOCUMENTS, BUDGET_WITH_PENALTY, Budget, Options, choose_options
from seq2lab.settings import check

log = logging.getLogger(__name__)

Record = dict[str, Any]

WIDTHS = (1, 2, 4, 8, 16, 32, 64)
WIDEST_FOR_DOCUMENTS = 16  # a step costs more over a document


def diagnose(
    translator: Translator,
    sources: Sequence[str],
    references: Sequence[str | Sequence[str]],
    *,
    metric: str | None = None,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    min_length: int | None = None,
    no_repeat_ngram: int | None = None,
    budget: int | None = None,
    bleu_tokenizer: str | None = None,
    batch_size: int | None = None,
) -> Record:
    """Diagnose the model's own beam, penalty and constraints by its own metric, unless others are given.

    Each source has one reference, or a sequence of them.
    """
    translator.require_float32("A diagnosis")
    spec, tokenizer = translator.model.spec, translator.model.target_tokenizer
    scoring = {"length_penalty": length_penalty, "min_length": min_length, "no_repeat_ngram": no_repeat_ngram}
    options = choose_options(scoring | {"beam_size": beam_size}, spec.search)
    width, penalty, task = options.beam_size, options.length_penalty, spec.source.task
    widths = {width, *(each for each in WIDTHS if not task.has_long_sources or each <= WIDEST_FOR_DOCUMENTS)}
    budget = BUDGET_FOR_DOCUMENTS if budget is None and task.has_long_sources else budget
    plain_budget = check(Options.budget if budget is None else budget, Budget, "The budget")
    budget = BUDGET_WITH_PENALTY if budget is None and penalty else plain_budget
    name = stored_name(metric or spec.metrics[0])
    if bleu_tokenizer and name != "bleu":
        raise UserError("--tokenize is for BLEU. Give --metric bleu, or leave it out.")
    if len(sources) != len(references):
        counts = f"{len(sources)} sources but {len(references)} references"
        raise UserError(f"There are {counts}. Give one for each.")
    several = ([each] if isinstance(each, str) else each for each in references)
    lines = [(source, *each) for source, each in zip(sources, several, strict=True)]
    scorer = model_scorer(spec, lines, [name], tokenizer=bleu_tokenizer)
    # A blank source needs no search and gets no verdict. Its output is blank, and counts in the scores.
    given = {row: example for row, example in scorer.examples.items() if clean(example.source)}
    if not given:
        raise UserError("There is nothing to diagnose. Give at least one source and its reference.")
    if blank := len(scorer.left_out) + len(scorer.examples) - len(given):
        log.warning("There is no verdict on %d lines with a blank source or reference.", blank)
    scorer.refuse_unsuitable("--metric accuracy or --metric error_rate.")
    translator.warn_of_several_sentences(sources)

    def by_row(outputs: Sequence[Translation]) -> list[str]:
        written = {row: output.text for row, output in zip(given, outputs, strict=True)}
        return [written.get(row, "") for row in range(len(lines))]

    source = translator.model.source
    sources = source.normalise([example.source for example in given.values()])
    collate = _collating_once(translator) if spec.source.backbone else translator.collate
    searches = Searches(translator, source.read(sources), collate, options, batch_size)
    translator.note_truncated(searches.sources, notices := Notices(), given)
    notices.report()
    with weights_reused():
        found, plain = searches.compare(sorted(widths), budget, plain_budget)
        outputs = [each.text for each in found[width].outputs]
        # Of several references, the one that the output equals is followed, or else the first.
        chosen = [
            max(example.references, key=lambda text: tokenizer.normalise(text) == output)
            for example, output in zip(given.values(), outputs, strict=True)
        ]
        followed = searches.follow([tokenizer.normalise(text) for text in chosen], width)
    if not (measure := scorer.metrics[name]).ignores_form:
        warn_of_mismatches(outputs, chosen, "the references", scorer.tokenizer)

    right = [set(map(tokenizer.normalise, example.references)) for example in given.values()]
    plain_followed = [each._replace(score=each.log_prob) for each in followed]
    verdicts = map(judge, found[width].outputs, found[1].outputs, found[EXACT].outputs, followed)
    sentences = [
        {"line": row + 1, "source": item, "reference": reference, **verdict}
        for row, item, reference, verdict in zip(given, sources, chosen, verdicts, strict=True)
    ]
    outputs = by_row(found[width].outputs)
    rows, (side, unit, buckets) = scorer.statistics(name, outputs), by_length(scorer, measure, task.kind)
    diagnosis = {
        **described(task, spec.source_lang, spec.target_lang),
        "synthetic": spec.synthetic,
        "metric": measure.describe(),
        "signature": measure.signature,
        "beam_size": width,
        **{key: getattr(options, key) for key in scoring},
        "no_repeat_unit": spec.search.no_repeat_unit,
        "budget": budget,
        "significance": SIGNIFICANT,  # the p-value below which the advice takes a difference to be real
        "verdicts": {verdict: sum(s["verdict"] == verdict for s in sentences) for verdict in VERDICTS},
        "searches": list(_searches(found, width, followed, right, scorer, by_row)),
        "proven": fmean(each["proven"] for each in sentences),
        "without_length_penalty": {
            "budget": plain_budget,
            "proven": fmean(bool(best.proven) for best in plain[EXACT].outputs),
            "empty": fmean(bool(best.proven) and not best.text for best in plain[EXACT].outputs),
            "empty_found": fmean(not best.text for best in plain[EXACT].outputs),  # with or without a proof
            "searches": list(_searches(plain, width, plain_followed, right, scorer, by_row)),
        },
        "length_side": side,
        "length_unit": unit,
        "by_length": [b.describe() | _figures(scorer, outputs, rows, b.indices) for b in buckets],
        "greedy_differs": [s["line"] for s in sentences if s["greedy"] != s["output"]],
        "warnings": mix_ups(scorer, outputs, translator),  # about the files
        "answer": "",  # this and the advice follow from the rest
        "advice": [],
        "sentences": sentences,
    }
    return diagnosis | {"answer": answer(diagnosis), "advice": advise(diagnosis)}


def _collating_once(translator: Translator) -> Callable[[Sequence[Any]], torch.Tensor]:
    """Otherwise each of the searches would run the backbone again."""
    one = cache(lambda picture: translator.collate([picture]))
    return lambda pictures: torch.cat([one(picture) for picture in pictures])


def _searches(
    found: ByWidth,
    own_width: int,
    references: Sequence[Followed],
    right: Sequence[set[str]],
    scorer: Scorer,
    by_row: Callable[[Sequence[Translation]], list[str]],
) -> Iterator[Record]:
    """How each search did on the whole set. As in a verdict, a `right` output is no search error."""
    [metric] = scorer.metrics.values()
    rows = {width: scorer.statistics(metric.name, by_row(each.outputs)) for width, each in found.items()}
    for width, (outputs, seconds) in found.items():
        winners = map(outscoring, outputs, found[EXACT].outputs, references)
        errors = [bool(each) and outputs[i].text not in right[i] for i, each in enumerate(winners)]
        yield {
            "name": {EXACT: "exact", 1: "greedy"}.get(width, f"beam {width}"),
            "beam_size": width,  # None for exact search
            "seconds": seconds,  # None where the result was read off another search
            "search_errors": fmean(errors),
            "p_value": p_value(metric, rows[width], rows[own_width]),
            **_figures(scorer, by_row(outputs), rows[width], range(len(scorer.examples))),
        }


def _figures(scorer: Scorer, outputs: Sequence[str], rows: Statistics, indices: Sequence[int]) -> Record:
    """Of the examples at `indices`. The length ratio counts BLEU's tokens, or else characters."""
    [metric], sums = scorer.metrics.values(), rows[list(indices)].sum(0)
    lengths = [len(outputs[row]) for row in scorer.examples]
    ratio = sum(lengths[i] for i in indices) / sum(fmean(map(len, scorer.references[i])) for i in indices)
    return {
        "score": float(metric.score(sums)),
        "length_ratio": metric.extras(sums).get("length_ratio", ratio),
    }
