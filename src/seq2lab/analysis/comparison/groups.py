"""Pooling runs that differ only in their seed, naming the groups, and refusing what cannot be compared."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from seq2lab.analysis.comparison.differences import Setup, setups, stated
from seq2lab.analysis.comparison.runs import Run
from seq2lab.data.lines import printable
from seq2lab.errors import UserError

T = TypeVar("T")

SETTINGS_IN_A_LABEL = 3


@dataclass(eq=False)
class Group:
    setup: Setup
    runs: list[Run] = field(default_factory=list)  # one for each seed
    copies: list[Run] = field(default_factory=list)  # further runs with those seeds
    label: str = ""

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(run.job.variant for run in self.runs + self.copies if run.job.variant))

    @property
    def code(self) -> str:
        return ", ".join(sorted({run.code for run in self.runs}))

    @property
    def best_run(self) -> Run:
        return max(self.runs, key=lambda run: run.result.valid.bleu)

    def answers_to(self, name: str) -> bool:
        folders = [run.job.folder.resolve() for run in self.runs + self.copies]
        return name in (self.label, *self.variants) or Path(name).resolve() in folders


def pool(runs: Sequence[Run], pool_code: bool) -> list[Group]:
    """The groups, labelled, in the order of their first runs."""
    found: dict[Hashable, Group] = {}
    for run, setup in zip(runs, setups(runs), strict=True):
        # A sweep's variants may share a setup, so the name is no part of the key.
        key = (setup.identity, pool_code or run.code, run.result.test.signature)
        group = found.setdefault(key, Group(setup))
        (group.copies if any(run.seed == other.seed for other in group.runs) else group.runs).append(run)
    groups = list(found.values())
    for group, label in zip(groups, _labels_from_settings(groups), strict=True):
        group.label = next(iter(group.variants), label)
        group.runs.sort(key=lambda run: run.seed)
    _tell_apart(groups, _labels_from_settings)
    _tell_apart(groups, lambda alike: [f"code {group.code}" for group in alike])
    _tell_apart(groups, lambda alike: [str(group.runs[0].job.folder) for group in alike])
    return groups


def refuse_incomparable(runs: Sequence[Run]) -> None:
    if len(kinds := partition(runs, lambda run: run.test_set)) > 1:
        first, second = (kind[0] for kind in kinds[:2])
        sets = f"{len(kinds)} different test sets" if len(kinds) > 2 else "different test sets"
        raise UserError(
            f"The runs have {sets}, so their scores cannot be compared: {_how_they_differ(first, second)}. "
            "Name only runs that share one, or train them with the same data.test."
        )
    for name in ("signature", "chrf_signature"):
        if len(kinds := partition(runs, attrgetter(f"result.test.{name}"))) > 1:
            here, there = (kind[0].job.folder for kind in kinds[:2])
            one, other = (getattr(kind[0].result.test, name) for kind in kinds[:2])
            ours, theirs = (
                printable("|".join(part for part in a.split("|") if part not in b.split("|")) or a)
                for a, b in ((one, other), (other, one))
            )
            raise UserError(
                f"The runs' sacreBLEU signatures differ: {here} has {ours} and {there} has {theirs}. Name "
                "only runs that were scored alike, or rescore each with seq2lab evaluate --hypothesis."
            )


def partition(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    kinds: dict[Hashable, list[T]] = {}
    for item in items:
        kinds.setdefault(key(item), []).append(item)
    return list(kinds.values())


def _labels_from_settings(groups: Sequence[Group]) -> list[str]:
    described = stated([group.setup for group in groups])
    if max(map(len, described)) >= SETTINGS_IN_A_LABEL:  # too many to repeat, so give each group's changes
        first = described[0]
        described = [
            {key: value for key, value in each.items() if first.get(key) != value} for each in described
        ]
    labels = []
    for group, settings in zip(groups, described, strict=True):
        shown = dict(list(settings.items())[:SETTINGS_IN_A_LABEL])
        parts = (
            group.setup.values.get(f"model.{part}.name", "") for part in ("encoder", "attention", "decoder")
        )
        spelt = " ".join(f"{key}={value}" for key, value in shown.items())
        labels.append(spelt + " …" * (shown != settings) or " ".join(parts))
    return labels


def _tell_apart(groups: Sequence[Group], describe: Callable[[Sequence[Group]], list[str]]) -> None:
    for alike in partition(groups, lambda group: group.label):
        if len(alike) > 1 and len(set(details := describe(alike))) > 1:
            for group, detail in zip(alike, details, strict=True):
                group.label += f" ({detail})"


def _how_they_differ(first: Run, second: Run) -> str:
    def describe(run: Run) -> str:
        return f"{len(run.hypotheses):,} sentences of {printable(' to '.join(run.languages))}"

    if describe(first) != describe(second):
        return f"{first.job.folder} has {describe(first)}, and {second.job.folder} has {describe(second)}"
    pairs = zip(zip(*first.test_set, strict=True), zip(*second.test_set, strict=True), strict=True)
    line = next(number for number, (one, other) in enumerate(pairs, 1) if one != other)
    return f"{first.job.folder} and {second.job.folder} differ at line {line:,} of test.src or test.ref"
