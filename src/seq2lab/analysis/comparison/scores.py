"""The metric of a comparison, and each run's scores: as stored, or else computed from its texts."""

from collections.abc import Iterator, Sequence
from functools import cache
from statistics import mean
from typing import Any

import numpy as np

from seq2lab.analysis.comparison.groups import Group
from seq2lab.analysis.comparison.intervals import NO_VERDICT, Difference, Sample, difference
from seq2lab.analysis.comparison.runs import FinishedRun, HeldOut, read_texts
from seq2lab.analysis.comparison.verdict import listed
from seq2lab.analysis.mix_ups import mix_ups, warn_of_mismatches
from seq2lab.core.registry import names
from seq2lab.data.pairs import Part
from seq2lab.errors import UserError
from seq2lab.metrics.base import signature_key, stored_name
from seq2lab.metrics.caveats import CAVEATS, SEEN
from seq2lab.metrics.extracts import extract_figures
from seq2lab.metrics.scorer import Scorer
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.stored import RESTORE

MOST_SEEN = 0.1  # of the test set. Without more than this, the rest would be another test than the table's.
TOLERANCE = 0.01  # between two computations of one score


class Scores:
    """Scores the `groups` on the set that judges them, by the metric `asked` for, or else by `first`'s."""

    def __init__(self, groups: Sequence[Group], first: FinishedRun, asked: str | None) -> None:
        runs = [run for group in groups for run in group.runs]
        self.groups, self.first, self.split, self._runs, self._asked = groups, first, first.split, runs, asked
        self._tokenizer = next(filter(None, (run.bleu_tokenizer for run in runs)), None)
        self._unit = next(filter(None, (run.result.error_unit for run in (first, *runs))), None)
        self._scorer = cache(self._new_scorer)
        self.figures, self.sample = cache(self._figures), cache(self._sample)
        self.name = stored_name(asked or (first.metrics[0] if first.select_by == "loss" else first.select_by))
        shared = (name for name in first.metrics if all(name in run.metrics for run in runs))
        wanted = dict.fromkeys([self.name, *(name for name in shared if name in names("metric"))])
        self.scorer = self._new_scorer(tuple(wanted), first.judged, self._parts(first, self.split))
        for name, metric in list(self.scorer.metrics.items())[1:]:
            if metric.objection(self.scorer.references):
                del self.scorer.metrics[name]
        self.scorer.refuse_unsuitable("--metric accuracy or --metric error_rate.")
        self.shown, self.metric = self.scorer.metrics, self.scorer.metrics[self.name]
        self.corpora = self.scorer.corpora if len(self.scorer.corpora) > 1 else {}
        for group in groups:
            self._check_outputs(group)

        valid = {group: self.figures(group, "valid") for group in groups}
        merit = {group: [self.metric.sign * run[self.name] for run in valid[group]] for group in groups}
        self.best = {
            group: int(np.argmax(merit[group])) if group.runs else 0 for group in groups
        }  # places in the outputs
        means = {group: mean(merit[group]) for group in groups if group.runs}
        ranked = means if len({run.sets["valid"] for run in runs}) == 1 else {}
        self.ranks = {group: 1 + sum(other > means[group] for other in means.values()) for group in ranked}

    def counts(self, group: Group) -> dict[str, int | None]:
        """What qualifies the group's scores: of each count, the highest among its runs. None is unknown."""
        if not group.runs:
            return dict.fromkeys(CAVEATS)
        found = {key: max(run.stored.get(key, 0) for run in group.runs) for key in CAVEATS}
        seen = (len(self.scorer.examples.keys() & run.seen_rows) or run.seen_earlier for run in group.runs)
        return found | {SEEN: min(max(seen), len(self.scorer.examples))}

    def difference(self, group: Group, other: Group, scorer: Scorer, comparisons: int = 1) -> Difference:
        """On those of the `scorer`'s examples that neither side is known to have trained on."""
        ours, theirs = self.sample(group, scorer), self.sample(other, scorer)
        runs = group.runs + other.runs
        seen = frozenset[int]().union(*(run.seen_rows for run in runs))
        unseen = [index for index, row in enumerate(scorer.examples) if row not in seen]
        share_seen = 1 - len(unseen) / len(scorer.examples)
        if share_seen > MOST_SEEN or any(run.seen_earlier > len(run.seen_rows) for run in runs):
            return Difference(float(ours.scores.mean() - theirs.scores.mean()), outcome=NO_VERDICT)
        if share_seen:
            ours, theirs = (Sample.of(each.metric, each.rows[:, unseen]) for each in (ours, theirs))
        return difference(ours, theirs, comparisons)

    def notes(self) -> Iterator[str]:
        if (chosen_by := {run.select_by for run in self._runs}) != {self.name}:
            yield (
                f"The runs kept their best model by {' or '.join(sorted(chosen_by))}, and are compared by "
                f"{self.name}." + ("" if self._asked else " --metric chooses another.")
            )
        sources = self.first.judged.sources
        if len({run.grouping(self.split) for run in self._runs}) > 1 and len(set(sources)) < len(sources):
            yield "Only some runs grouped their references by source, so all are scored here row by row."
        if rescored := list(filter(self._has_changed, self.groups)):
            yield (
                f"The runs of {listed(rescored)} were scored under other rules, and are scored again here "
                "from their texts. So their scores differ from those in result.json."
            )
        for path, outputs in (file for group in self.groups for file in group.files):
            yield from (f"{path}: {warning}" for warning in mix_ups(self.scorer, outputs))

    def _sample(self, group: Group, scorer: Scorer) -> Sample:
        """`scorer` is the whole set's, or a corpus's."""
        rows = [scorer.statistics(self.name, outputs) for outputs in group.outputs]
        return Sample.of(scorer.metrics[self.name], np.stack(rows))

    def _check_outputs(self, group: Group) -> None:
        """Intervals come from the outputs, and tables from result.json: they must agree."""
        scores = self.sample(group, self.scorer).scores
        for run, found, figures in zip(group.runs, scores, self.figures(group, self.split), strict=False):
            if abs(found - (stored := figures[self.name])) > TOLERANCE:
                raise UserError(
                    f"{run.job.folder / self.split}.hyp has changed, or the metric has: it scores "
                    f"{found:.2f} {self.metric.describe()['unit']}, and result.json says {stored:.2f}. "
                    + RESTORE
                )
        for path, outputs in () if self.metric.ignores_form else group.files:
            warn_of_mismatches(outputs, self.first.judged.references, f"the references for {path}", "none")

    def _has_changed(self, group: Group) -> bool:
        pairs = zip((run.stored for run in group.runs), self.figures(group, self.split), strict=False)
        gaps = (new[name] - old[name] for old, new in pairs for name in self.shown if name in old)
        return any(abs(gap) > TOLERANCE for gap in gaps)

    def _figures(self, group: Group, split: str) -> list[dict[str, Any]]:
        """For each seed, what result.json would hold for "valid" or "test" if it had been scored as here."""
        given = (outputs for _, outputs in group.files if split == self.split)
        found = [self.scorer.scores(outputs) | extract_figures(self.scorer, outputs) for outputs in given]
        return found or [self._rescored(run, split) for run in group.runs if split in run.sets]

    def _rescored(self, run: FinishedRun, split: str) -> dict[str, Any]:
        stored, folder, parts = run.result.scores(split), RunFolder(run.job.folder), self._parts(run, split)
        scorer = self._scorer(tuple(self.shown), run.sets[split], parts)
        same = (stored.get(signature_key(name)) == each.signature for name, each in scorer.metrics.items())
        is_alike = run.grouping(split) == tuple(part.grouped for part in parts) and all(same)
        if is_alike or (self.shown.keys() <= stored.keys() and not folder.text(split, "hyp").exists()):
            return stored
        outputs, _ = read_texts(folder, split, "hyp", "ref")
        extracts = extract_figures(scorer, outputs) if "new_ngrams" in stored else {}
        return stored | scorer.scores(outputs) | extracts

    def _parts(self, run: FinishedRun, split: str) -> tuple[Part, ...]:
        """Runs that share a set score it alike. References are grouped only if all of them did so."""
        alike = [
            each.parts(split) for each in (self.first, *self._runs) if each.sets[split] == run.sets[split]
        ]
        by_corpus = zip(*alike, strict=True)
        return tuple(parts[0]._replace(grouped=all(part.grouped for part in parts)) for parts in by_corpus)

    def _new_scorer(self, metrics: Sequence[str], held_out: HeldOut, parts: Sequence[Part]) -> Scorer:
        return Scorer.of_parts(metrics, held_out.rows, parts, self._tokenizer, self._unit)
