"""The metric of a comparison, and each run's scores: as stored, or else computed from its texts."""

from collections.abc import Iterator, Sequence
from functools import cache
from statistics import mean

import numpy as np

from seq2lab.analysis.comparison.groups import Group
from seq2lab.analysis.comparison.intervals import Sample
from seq2lab.analysis.comparison.runs import Run, read_outputs
from seq2lab.data.pairs import examples
from seq2lab.errors import UserError
from seq2lab.metrics.base import Statistics
from seq2lab.metrics.extracts import first_sentences
from seq2lab.metrics.scorer import Scorer
from seq2lab.registry import names
from seq2lab.runs.stored import RESTORE


class Scores:
    """Scores the `groups` on their one test set by the metric `asked` for, or else by the `baseline`'s."""

    def __init__(self, groups: Sequence[Group], baseline: Run, asked: str | None) -> None:
        runs = [run for group in groups for run in group.runs]
        self._runs, self._asked = runs, asked
        self._language = baseline.languages[1]
        self._tokenizer = next(filter(None, (run.bleu_tokenizer for run in runs)), None)
        self._grouped = all(run.groups_references for run in runs)
        self._scorer = cache(self._new_scorer)
        self.name = asked or (baseline.metrics[0] if baseline.select_by == "loss" else baseline.select_by)
        self.test = self._scorer(self.name, baseline.test_set)
        self.test.refuse_unsuitable("--metric accuracy or --metric error_rate.")
        self.metric = self.test.metrics[self.name]
        self.shown = {self.name: self.metric}  # and then the other metrics that all the runs have
        for name in baseline.metrics:
            if name != self.name and name in names("metric") and all(name in run.metrics for run in runs):
                metric = self._scorer(name, baseline.test_set).metrics[name]
                if not metric.objection(self.test.references):
                    self.shown[name] = metric

        rows = {group: np.stack([self._statistics(run) for run in group.runs]) for group in groups}
        self.samples = {group: Sample.of(self.metric, rows[group]) for group in groups}
        merit = {run: self.metric.sign * self.of(run, "valid", self.name) for run in runs}
        self.best = {group: max(group.runs, key=merit.__getitem__) for group in groups}
        means = {group: mean(merit[run] for run in group.runs) for group in groups}
        ranked = groups if len({run.valid_set for run in runs}) == 1 else []
        self.ranks = {group: 1 + sum(other > means[group] for other in means.values()) for group in ranked}

    def of(self, run: Run, split: str, name: str) -> float:
        """The run's score on "valid" or "test"."""
        texts = getattr(run, f"{split}_set")
        if run.groups_references == self._grouped and name in (stored := getattr(run.result, split)):
            return stored[name]
        return self._scorer(name, texts).scores(read_outputs(run, split))[name]

    def of_first_sentences(self, count: int, seeds: int) -> Sample:
        """Copying the first `count` sentences of each test source, which gives the same under every seed."""
        leads = [first_sentences(source, count, self.test.language) for source in self._runs[0].test_sources]
        return Sample.of(self.metric, np.stack([self.test.statistics(self.name, leads)] * seeds))

    def _statistics(self, run: Run) -> Statistics:
        """[N,k] on the test set. Intervals come from these and tables from result.json: they must agree."""
        rows = self.test.statistics(self.name, run.hypotheses)
        found, stored = self.metric.score(rows.sum(0)), self.of(run, "test", self.name)
        if abs(found - stored) > 0.01:
            raise UserError(
                f"{run.job.folder / 'test.hyp'} has changed, or the metric has: it scores {found:.2f} "
                f"{self.metric.describe()['unit']}, and result.json says {stored:.2f}. {RESTORE}"
            )
        return rows

    def notes(self) -> Iterator[str]:
        if (chosen_by := {run.select_by for run in self._runs}) != {self.name}:
            yield (
                f"The runs kept their best model by {' or '.join(sorted(chosen_by))}, and are compared by "
                f"{self.name}." + ("" if self._asked else " --metric chooses another.")
            )
        if not self._grouped and any(run.groups_references for run in self._runs):
            sources = self._runs[0].test_set[0]
            if len(set(sources)) < len(sources):
                yield "Only some runs have data.group_references=true, so all are scored here row by row."

    def _new_scorer(self, name: str, texts: Sequence[Sequence[str]]) -> Scorer:
        rows = zip(*texts, strict=True)
        return Scorer([name], examples(rows, self._grouped), self._language, self._tokenizer)
