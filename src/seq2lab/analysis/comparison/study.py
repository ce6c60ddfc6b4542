"""From folders to the record of a comparison."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from seq2lab.analysis.comparison.choice import choose
from seq2lab.analysis.comparison.differences import stated
from seq2lab.analysis.comparison.examples import examples
from seq2lab.analysis.comparison.groups import Group
from seq2lab.analysis.comparison.intervals import CONFIDENCE, Sample, difference
from seq2lab.analysis.comparison.records import (
    FORMAT,
    Comparison,
    GroupSummary,
    LengthBucket,
    RunSummary,
    Spread,
)
from seq2lab.analysis.comparison.runs import Run, read_curve
from seq2lab.analysis.comparison.verdict import notes, verdict
from seq2lab.analysis.lengths import Bucket, length_buckets, length_unit
from seq2lab.errors import UserError
from seq2lab.metrics.bleu_counts import BleuCounter, Counts, bleu
from seq2lab.metrics.corpus_scores import Metrics
from seq2lab.runs.stored import RESTORE


def compare(
    paths: Sequence[Path],
    *,
    only: Sequence[str] = (),
    baseline: str | None = None,
    names: Mapping[str, str] | None = None,
    pool_code: bool = False,
) -> dict[str, Any]:
    """The `records.Comparison` of the runs in `paths`, which depends on nothing but their files.

    `only`, `baseline` and the keys of `names` name groups: by variant, by label or by one of their runs.
    """
    choice = choose(paths, only, baseline, names or {}, pool_code)
    groups, first = choice.groups, choice.baseline.runs[0]
    sources, references = first.test_set
    counter = BleuCounter(Metrics(None, first.bleu_tokenizer), references)
    samples = {group: Sample.of(np.stack([_recount(run, counter) for run in group.runs])) for group in groups}
    buckets = length_buckets(sources)

    summaries = []
    for group, settings in zip(groups, stated([group.runs[0] for group in groups]), strict=True):
        summaries.append(_summary(group, settings, samples[group].counts, buckets))
        if group is not choice.baseline:
            summaries[-1]["difference"] = difference(
                samples[group], samples[choice.baseline], len(groups) - 1
            )
    if len({run.valid_set for group in groups for run in group.runs}) == 1:
        means = [summary["valid_bleu"]["mean"] for summary in summaries]
        for summary, own in zip(summaries, means, strict=True):
            summary["rank"] = 1 + sum(mean > own for mean in means)

    record = Comparison(
        format=FORMAT,
        sweep=choice.sweep,
        source_lang=first.languages[0],
        target_lang=first.languages[1],
        synthetic=first.result.synthetic,
        sentences=len(sources),
        signature=first.result.test.signature,
        chrf_signature=first.result.test.chrf_signature,
        confidence=CONFIDENCE,
        baseline=choice.baseline.label,
        best=next((summary["label"] for summary in summaries if summary["rank"] == 1), None),
        length_unit=length_unit(sources),
        buckets=[
            LengthBucket(label=b.label, shortest=b.shortest, longest=b.longest, sentences=len(b.places))
            for b in buckets
        ],
        groups=summaries,
        left_out=choice.left_out,
        examples=examples(groups, [samples[group].counts for group in groups]),
        notes=[*choice.notes, *notes(groups)],
        verdict=[],
    )
    record["verdict"] = verdict(record)
    return cast(dict[str, Any], record)


def _recount(run: Run, counter: BleuCounter) -> Counts:
    """Intervals come from the translations and the table from result.json, so the two must agree."""
    counts = counter.counts(run.hypotheses)
    if abs(bleu(counts) - run.result.test.bleu) > 0.01:
        raise UserError(
            f"{run.job.folder / 'test.hyp'} has changed: it scores {bleu(counts):.2f} BLEU, and result.json "
            f"says {run.result.test.bleu:.2f}. {RESTORE}"
        )
    return counts


def _summary(group: Group, settings: dict[str, str], counts: Counts, buckets: list[Bucket]) -> GroupSummary:
    results = [run.result for run in group.runs]
    return GroupSummary(
        label=group.label,
        rank=None,
        settings=settings,
        described=_says(group.label, settings),
        code=group.code,
        n=len(results),
        valid_bleu=_spread(result.valid.bleu for result in results),
        valid_chrf=_spread(result.valid.chrf for result in results),
        test_bleu=_spread(result.test.bleu for result in results),
        test_chrf=_spread(result.test.chrf for result in results),
        parameters=_spread(result.parameters for result in results),
        train_seconds=_spread(result.train_seconds for result in results),
        tokens_per_second=_spread(result.tokens_per_second for result in results),
        by_length=[_spread(bleu(run[bucket.places]) for run in counts) for bucket in buckets],
        difference=None,
        best_run=str(group.best_run.job.folder),
        runs=[
            RunSummary(
                folder=str(run.job.folder),
                seed=run.seed,
                steps=run.result.steps,
                device=run.result.device,
                curve=read_curve(run.job.folder),
            )
            for run in group.runs
        ],
    )


def _says(label: str, settings: dict[str, str]) -> bool:
    """A sweep's label may give a key in full, as optimizer.lr for lr."""
    return all(
        any(f"{start}{key}={value} " in f" {label} " for start in " .") for key, value in settings.items()
    )


def _spread(numbers: Iterable[float]) -> Spread:
    values = list(numbers)
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Spread(mean=statistics.mean(values), deviation=deviation, values=values)
