"""The metric of a comparison, and each run's scores: as stored, or else computed from its texts."""

from collections.abc import Iterator, Sequence
from functools import cache
from statistics import mean
from typing import Any

import numpy as np

from seq2lab.analysis.comparison.groups import Group
from seq2lab.analysis.comparison.intervals import NO_VERDICT, Difference, Sample, difference
from seq2lab.analysis.comparison.runs import FinishedRun, read_texts
from seq2lab.analysis.comparison.verdict import listed
from seq2lab.core.registry import names
from seq2lab.data.pairs import examples
from seq2lab.errors import UserError
from seq2lab.metrics.base import Statistics, signature_key
from seq2lab.metrics.caveats import CAVEATS, SEEN
from seq2lab.metrics.extracts import extract_figures, first_sentences
from seq2lab.metrics.scorer import Scorer
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.stored import RESTORE

MOST_SEEN = 0.1  # of the test set. Without more than this, the rest would be another test than the table's.
TOLERANCE = 0.01  # between two computations of one score


class Scores:
    """Scores the `groups` on their one test set by the metric `asked` for, or else by the `baseline`'s."""

    def __init__(self, groups: Sequence[Group], baseline: FinishedRun, asked: str | None) -> None:
        runs = [run for group in groups for run in group.runs]
        self._groups, self._runs, self._asked = groups, runs, asked
        self._language = baseline.languages[1]
        self._tokenizer = next(filter(None, (run.bleu_tokenizer for run in runs)), None)
        self._unit = next(filter(None, (run.result.error_unit for run in (baseline, *runs))), None)
        self._is_grouped = {key: all(run.groups_references(key) for run in runs) for key in ("valid", "test")}
        self._scorer, self.figures = cache(self._new_scorer), cache(self._figures)
        self.name = asked or (baseline.metrics[0] if baseline.select_by == "loss" else baseline.select_by)
        shared = (name for name in baseline.metrics if all(name in run.metrics for run in runs))
        wanted = dict.fromkeys([self.name, *(name for name in shared if name in names("metric"))])
        self.test = self._new_scorer(tuple(wanted), "test", baseline.test_set)
        for name, metric in list(self.test.metrics.items())[1:]:
            if metric.objection(self.test.references):
                del self.test.metrics[name]
        self.test.refuse_unsuitable("--metric accuracy or --metric error_rate.")
        self.shown, self.metric = self.test.metrics, self.test.metrics[self.name]

        rows = {group: np.stack([self._statistics(run) for run in group.runs]) for group in groups}
        self.samples = {group: Sample.of(self.metric, rows[group]) for group in groups}
        merit = {run: self.metric.sign * self.figures(run, "valid")[self.name] for run in runs}
        self.best = {group: max(group.runs, key=merit.__getitem__) for group in groups}
        means = {group: mean(merit[run] for run in group.runs) for group in groups}
        ranked = groups if len({run.valid_set for run in runs}) == 1 else []
        self.ranks = {group: 1 + sum(other > means[group] for other in means.values()) for group in ranked}

    def counts(self, group: Group) -> dict[str, int]:
        """What qualifies the group's test scores: of each count, the highest among its runs."""
        found = {key: max(run.result.test.get(key, 0) for run in group.runs) for key in CAVEATS}
        seen = (len(self.test.examples.keys() & run.seen_rows) or run.seen_earlier for run in group.runs)
        return found | {SEEN: min(max(seen), len(self.test.examples))}

    def difference(
        self, ours: Sample, theirs: Sample, runs: Sequence[FinishedRun], comparisons: int = 1
    ) -> Difference:
        """On the test examples that none of the two sides' `runs` has trained on."""
        seen = frozenset[int]().union(*(run.seen_rows for run in runs))
        unseen = [index for index, row in enumerate(self.test.examples) if row not in seen]
        share_seen = 1 - len(unseen) / len(self.test.examples)
        if share_seen > MOST_SEEN or any(run.seen_earlier > len(run.seen_rows) for run in runs):
            return Difference(float(ours.scores.mean() - theirs.scores.mean()), outcome=NO_VERDICT)
        if share_seen:
            ours, theirs = (Sample.of(self.metric, each.rows[:, unseen]) for each in (ours, theirs))
        return difference(ours, theirs, comparisons)

    def of_first_sentences(self, count: int, seeds: int) -> Sample:
        """Copying the first `count` sentences of each test source, which gives the same under every seed."""
        leads = [first_sentences(source, count, self.test.language) for source in self._runs[0].test_sources]
        return Sample.of(self.metric, np.stack([self.test.statistics(self.name, leads)] * seeds))

    def _statistics(self, run: FinishedRun) -> Statistics:
        """[N,k] on the test set. Intervals come from these and tables from result.json: they must agree."""
        rows = self.test.statistics(self.name, run.hypotheses)
        found, stored = self.metric.score(rows.sum(0)), self.figures(run, "test")[self.name]
        if abs(found - stored) > TOLERANCE:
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
        if len({run.groups_references("test") for run in self._runs}) > 1:
            sources = self._runs[0].test_set[0]
            if len(set(sources)) < len(sources):
                yield "Only some runs grouped their references by source, so all are scored here row by row."
        if rescored := [group for group in self._groups if any(map(self._has_changed, group.runs))]:
            yield (
                f"The runs of {listed(rescored)} were scored under other rules, and are scored again here "
                "from their texts. So their scores differ from those in result.json."
            )

    def _has_changed(self, run: FinishedRun) -> bool:
        stored, found = run.result.test, self.figures(run, "test")
        return any(abs(found[name] - stored[name]) > TOLERANCE for name in self.shown if name in stored)

    def _figures(self, run: FinishedRun, split: str) -> dict[str, Any]:
        """What result.json would hold for "valid" or "test" if the run had been scored as all are here."""
        stored, folder = getattr(run.result, split), RunFolder(run.job.folder)
        scorer = self._scorer(tuple(self.shown), split, getattr(run, f"{split}_set"))
        same = (stored.get(signature_key(name)) == each.signature for name, each in scorer.metrics.items())
        is_alike = run.groups_references(split) == self._is_grouped[split] and all(same)
        if is_alike or (self.shown.keys() <= stored.keys() and not folder.text(split, "hyp").exists()):
            return stored
        outputs, _ = read_texts(folder, split, "hyp", "ref")
        extracts = extract_figures(scorer, outputs) if "new_ngrams" in stored else {}
        return stored | scorer.scores(outputs) | extracts

    def _new_scorer(self, metrics: Sequence[str], split: str, texts: Sequence[Sequence[str]]) -> Scorer:
        given = examples(zip(*texts, strict=True), self._is_grouped[split])
        return Scorer(metrics, given, self._language, self._tokenizer, self._unit)
