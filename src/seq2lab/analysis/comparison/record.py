"""The record that `seq2lab compare --json` prints. Adding a key keeps the format; changing one does not.

A `score` is that of the first of `metrics`, on the set that the runs are `judged_on`. None is unknown.
"""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seq2lab.analysis.comparison.choice import choose
from seq2lab.analysis.comparison.groups import Group
from seq2lab.analysis.comparison.intervals import CONFIDENCE
from seq2lab.analysis.comparison.labels import differing_settings, says_all
from seq2lab.analysis.comparison.methods import methods, test_in_words
from seq2lab.analysis.comparison.notes import notes
from seq2lab.analysis.comparison.runs import SET_NAMES, read_curve
from seq2lab.analysis.comparison.scores import Scores
from seq2lab.analysis.comparison.verdict import qualifications, verdict
from seq2lab.analysis.lengths import Bucket, by_length
from seq2lab.data.languages import length
from seq2lab.metrics.caveats import is_training_data
from seq2lab.metrics.extracts import first_sentences, lead_label
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.significance import scores_of
from seq2lab.report.comparison.tables import TRAINING_DATA
from seq2lab.report.sources import described

FORMAT = 2
EXAMPLES = 12


def compare(paths: Sequence[Path], *, metric: str | None = None, **options: Any) -> dict[str, Any]:
    """The comparison of the runs in `paths`, from nothing but their files. `choose` takes the `options`."""
    choice = choose(paths, **options)
    groups, trained = choice.groups, [group for group in choice.groups if group.runs]
    reference = choice.baseline if choice.baseline.runs else trained[0]
    scores = Scores(groups, first := reference.runs[0], metric)
    side, unit, buckets = by_length(scores.scorer, scores.metric, first.task.kind)
    record: dict[str, Any] = {
        "format": FORMAT,
        "sweep": choice.sweep,  # if all the runs come from one
        **described(first.task, *first.languages),
        "synthetic": first.result.synthetic,
        "judged_on": first.split,  # "test", or "valid" if a run has no test set
        "set_name": SET_NAMES[first.split],
        "sentences": len(scores.scorer.examples),  # or documents, strings or pictures
        "corpora": {name: len(each.examples) for name, each in scores.corpora.items()},  # of a mixture
        "metrics": [each.describe() for each in scores.shown.values()],
        "signatures": {name: each.signature for name, each in scores.shown.items()},
        "confidence": CONFIDENCE,
        "baseline": choice.baseline.label,
        "best": next((group.label for group, rank in scores.ranks.items() if rank == 1), None),
        "first_sentences": _first_sentences(reference, scores),
        "length_side": side,
        "length_unit": unit,
        "buckets": [{"label": bucket.label, **bucket.describe()} for bucket in buckets],
        "groups": list(_summaries(groups, choice.baseline, scores, buckets)),  # in the order given
        "left_out": choice.left_out,
        # How many of those have each status. A duplicate has a result, and a pruned trial needs none.
        "unfinished": dict(Counter(job["status"] for job in choice.left_out if job["is_unfinished"])),
        "examples": list(_examples(groups, scores)),
        "notes": [*choice.notes, *scores.notes(), *notes(trained, scores.metric)],
    }
    on_training_data = all(is_training_data(record | scores.counts(group)) for group in trained)
    record["test_name"] = TRAINING_DATA if on_training_data else record["set_name"].capitalize()
    record["caveats"] = list(qualifications(record))  # which the verdict repeats
    record["verdict"] = list(verdict(record))
    record["test_in_words"] = test_in_words(record)
    record["methods"] = methods(record, [run for group in groups for run in group.runs])
    return record


def _summaries(
    groups: Sequence[Group], baseline: Group, scores: Scores, buckets: Sequence[Bucket]
) -> Iterator[dict[str, Any]]:
    def gap(group: Group, scorer: Scorer) -> dict[str, Any] | None:
        rivals = len(groups) - 1
        return None if group is baseline else scores.difference(group, baseline, scorer, rivals)._asdict()

    differing = iter(differing_settings([group for group in groups if group.runs]))
    for group in groups:
        sample, results = scores.sample(group, scores.scorer), [run.result for run in group.runs]
        settings = next(differing) if group.runs else {}
        figures = {split: scores.figures(group, split) for split in SET_NAMES}
        new = [run.get("new_ngrams", {}) for run in figures[scores.split]]
        bucket_sums = (sample.rows[:, bucket.indices].sum(1) for bucket in buckets)
        yield {
            "label": group.label,
            "is_system": not group.runs,  # given by --system, so that only its outputs are known
            "rank": scores.ranks.get(group),  # by mean validation score; None if the validation sets differ
            "settings": settings,  # those that differ between the groups
            "described": says_all(group.label, settings),
            "code": group.code or None,
            "n": len(group.outputs),
            **{  # "valid" and "test"
                split: {name: _spread(run[name] for run in runs) for name in scores.shown} if runs else None
                for split, runs in figures.items()
            },
            "by_corpus": {
                name: {"score": _spread(scores.sample(group, each).scores), "difference": gap(group, each)}
                for name, each in scores.corpora.items()
            },
            "counts": scores.counts(group),
            "overlap_is_known": bool(results) and all(run.overlap_is_known for run in group.runs),
            "pretrained": group.runs[0].pretrained if results else None,  # the model's family
            "kept_first_weights": any(result.best_step == 0 for result in results),
            "valid_is_training_data": any(is_training_data(result.valid) for result in results),
            # By order: the share, times 100, of the outputs' n-grams that are not in their source.
            "new_ngrams": {n: _spread(run[n] for run in new) for n in new[0] if all(n in run for run in new)},
            "parameters": _spread(result.parameters for result in results),
            "train_seconds": _spread(result.train_seconds for result in results),
            "tokens_per_second": _spread(result.tokens_per_second for result in results),
            "by_length": [_spread(scores_of(scores.metric, sums)) for sums in bucket_sums],
            "difference": gap(group, scores.scorer),  # see intervals.py
            "best_run": str(group.runs[scores.best[group]].job.folder) if results else None,  # on validation
            "runs": [
                {
                    "folder": str(run.job.folder),
                    "seed": run.identity.seed,
                    "steps": run.result.steps,
                    "device": run.result.device,
                    "validated_on": run.result.validated_on,  # lines, if the curve is only of a sample
                    "curve": read_curve(run, scores.name),
                }
                for run in group.runs
            ]
            or [{"folder": str(path), "seed": None, "steps": None, "curve": []} for path, _ in group.files],
        }


def _first_sentences(baseline: Group, scores: Scores) -> dict[str, Any] | None:
    """The scores of the sources' first sentences, which a run stores if one of its metrics is a ROUGE.

    The variant that is best on validation is tested against them; without ranks, the baseline.
    """
    if not (found := scores.figures(baseline, scores.split)[0].get("first_sentences")):
        return None
    valid = scores.figures(baseline, "valid")[0].get("first_sentences", {})
    best, gap = min(scores.ranks, key=scores.ranks.__getitem__, default=baseline), None
    if scores.name in found:  # copying gives the same under every seed
        count, language = found["count"], scores.scorer.language
        leads = tuple(first_sentences(source, count, language) for source in scores.first.sources)
        gap = scores.difference(best, Group([], files=[(Path(), leads)] * len(best.outputs)), scores.scorer)
    return {
        "label": lead_label(found["count"]),
        "valid": valid if scores.ranks and valid.get("count") == found["count"] else {},
        "test": found if scores.split == "test" else None,
        "variant": best.label,
        "difference": gap and gap._asdict(),  # that variant's score less theirs
    }


def _spread(numbers: Iterable[float]) -> dict[str, Any] | None:
    """A figure over a group's runs, in their order, with the sample's standard deviation."""
    if not (values := np.array(list(numbers)).tolist()):
        return None
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": statistics.mean(values), "deviation": deviation, "values": values}


def _examples(groups: Sequence[Group], scores: Scores) -> Iterator[dict[str, Any]]:
    """The examples on which the groups differ most. A group's output is that of its best run."""
    each_run = {group: scores.sample(group, scores.scorer).example_scores() for group in groups}
    means = np.array([each_run[group].mean(0) for group in groups])  # [groups,N]
    shown = np.array([each_run[group][scores.best[group]] for group in groups])
    # The gap must be there both over the seeds and in the outputs that the reader sees. One word changes the
    # score of a short output a lot, so short ones count for less.
    lengths = [length(references[0]) for references in scores.scorer.references]
    gaps = np.minimum(np.ptp(means, axis=0), np.ptp(shown, axis=0)) * np.sqrt(lengths)
    examples = list(scores.scorer.examples.items())
    for index in np.argsort(-gaps, kind="stable")[: min(EXAMPLES, np.count_nonzero(gaps > 1e-6))]:
        row, (_, references) = examples[index]
        outputs = [
            {"text": group.outputs[scores.best[group]][row], "score": float(own), "mean_score": float(mean)}
            for group, own, mean in zip(groups, shown[:, index], means[:, index], strict=True)
        ]
        yield {
            "line": row + 1,
            "corpus": next((name for name, each in scores.corpora.items() if row in each.examples), None),
            "source": scores.first.sources[row],
            "references": list(references),
            "outputs": outputs,  # in the order of the groups
        }
