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
from seq2lab.analysis.comparison.runs import read_curve
from seq2lab.analysis.comparison.scores import Scores
from seq2lab.analysis.comparison.verdict import notes, verdict
from seq2lab.analysis.lengths import Bucket, length_buckets, length_unit
from seq2lab.metrics.base import signature_key
from seq2lab.metrics.significance import scores_of


def compare(
    paths: Sequence[Path],
    *,
    only: Sequence[str] = (),
    baseline: str | None = None,
    names: Mapping[str, str] | None = None,
    pool_code: bool = False,
    metric: str | None = None,
) -> dict[str, Any]:
    """The `records.Comparison` of the runs in `paths`, which depends on nothing but their files.

    `only`, `baseline` and the keys of `names` name groups: by variant, by label or by one of their runs.
    """
    choice = choose(paths, only, baseline, names or {}, pool_code)
    groups, first = choice.groups, choice.baseline.runs[0]
    scores = Scores([run for group in groups for run in group.runs], first, metric)
    samples = {
        group: Sample.of(scores.metric, np.stack([*map(scores.statistics, group.runs)])) for group in groups
    }
    best = {group: scores.best(group.runs) for group in groups}
    sources = [example.source for example in scores.test.examples.values()]
    buckets = length_buckets(sources)

    summaries = []
    for group, settings in zip(groups, stated([group.runs[0] for group in groups]), strict=True):
        summaries.append(_summary(group, settings, scores, samples[group], buckets))
        if group is not choice.baseline:
            summaries[-1]["difference"] = difference(
                samples[group], samples[choice.baseline], len(groups) - 1
            )
    if len({run.valid_set for group in groups for run in group.runs}) == 1:
        means = [scores.metric.sign * summary["valid"][scores.name]["mean"] for summary in summaries]
        for summary, own in zip(summaries, means, strict=True):
            summary["rank"] = 1 + sum(mean > own for mean in means)

    record = Comparison(
        format=FORMAT,
        sweep=choice.sweep,
        source_lang=first.languages[0],
        target_lang=first.languages[1],
        synthetic=first.result.synthetic,
        sentences=len(sources),
        metrics=[each.describe() for each in scores.shown.values()],
        signatures={name: each.signature for name, each in scores.shown.items()},
        confidence=CONFIDENCE,
        baseline=choice.baseline.label,
        best=next((summary["label"] for summary in summaries if summary["rank"] == 1), None),
        length_unit=length_unit(sources),
        buckets=[
            LengthBucket(label=b.label, shortest=b.shortest, longest=b.longest, sentences=len(b.indices))
            for b in buckets
        ],
        groups=summaries,
        left_out=choice.left_out,
        examples=examples(
            scores.test, [*samples.values()], [(g.runs.index(run), run) for g, run in best.items()]
        ),
        notes=[*choice.notes, *scores.notes(), *notes(groups, scores.metric)],
        verdict=[],
    )
    record["verdict"] = verdict(record)
    return _with_named_keys(cast(dict[str, Any], record), scores.name)


def _with_named_keys(record: dict[str, Any], metric: str) -> dict[str, Any]:
    for group in record["groups"]:
        group |= {
            f"{split}_{name}": each for split in ("valid", "test") for name, each in group[split].items()
        }
        points = [point for run in group["runs"] for point in run["curve"]]
        for each in filter(None, [group["difference"], *points]):
            each[metric] = each["score"]
    for output in (output for example in record["examples"] for output in example["outputs"]):
        output |= {metric: output["score"], f"mean_{metric}": output["mean_score"]}
    return record | {signature_key(name): each for name, each in record["signatures"].items()}


def _summary(
    group: Group, settings: dict[str, str], scores: Scores, sample: Sample, buckets: list[Bucket]
) -> GroupSummary:
    valid, test = (
        {name: _spread(scores.of(run, split, name) for run in group.runs) for name in scores.shown}
        for split in ("valid", "test")
    )
    results = [run.result for run in group.runs]
    return GroupSummary(
        label=group.label,
        rank=None,
        settings=settings,
        described=_says(group.label, settings),
        code=group.code,
        n=len(results),
        valid=valid,
        test=test,
        parameters=_spread(result.parameters for result in results),
        train_seconds=_spread(result.train_seconds for result in results),
        tokens_per_second=_spread(result.tokens_per_second for result in results),
        by_length=[_spread(scores_of(scores.metric, sample.rows[:, b.indices].sum(1))) for b in buckets],
        difference=None,
        best_run=str(scores.best(group.runs).job.folder),
        runs=[
            RunSummary(
                folder=str(run.job.folder),
                seed=run.seed,
                steps=run.result.steps,
                device=run.result.device,
                curve=read_curve(run.job.folder, scores.name),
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
    values = np.array(list(numbers)).tolist()
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Spread(mean=statistics.mean(values), deviation=deviation, values=values)
