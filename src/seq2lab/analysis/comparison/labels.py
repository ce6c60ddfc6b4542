"""Labelling groups by the overrides in which they differ: hidden_size=512, not each layer that follows it."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from pathlib import PurePath
from typing import NamedTuple

from seq2lab.analysis.comparison.groups import Group, partition
from seq2lab.analysis.comparison.runs import CORPORA, FinishedRun
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import CORPUS_PATHS, as_in_files
from seq2lab.runs.relevant import SCHEDULER_KEYS, SHORTHAND_KEYS
from seq2lab.runs.typed import read_typed

SETTINGS_IN_A_LABEL = 3
_LONG_NUMBER = re.compile(r"(?<==)-?(?:0\.0*[1-9]\d{4,}|[1-9]\d*\.\d{4,})(?:e-?\d+)?(?![\w.])")
_REVISION = re.compile("@[0-9a-f]{40}$")
_PATHS = {*CORPUS_PATHS, "data.root"}
_CHOICES = (".name", "._target_")
# A label leaves out the names of these sections, and gives their settings first.
_OBVIOUS_SECTIONS = ("model.", "loss.", "optimizer.", "trainer.", "search.")


class _Variant(NamedTuple):
    """What a label may say of a run."""

    run: FinishedRun
    values: dict[str, str]  # its settings and facts
    typed: list[str] | None  # the keys of its overrides, if it stored them

    @classmethod
    def of(cls, run: FinishedRun) -> "_Variant":
        identity = run.identity
        values = identity.settings | {key: fact[:10] for key, fact in identity.facts.items()}
        values |= {CORPORA: "+".join(sorted(run.result.by_corpus))} if run.result.by_corpus else {}
        if not (typed := read_typed(RunFolder(run.job.folder))):
            return cls(run, values, None)
        keys = [key.replace("/", ".") for key in typed.keys] + [key for _, key, *_ in identity.changes]
        return cls(run, values | {"experiment": typed.choices.get("experiment") or "none"}, keys)

    def was_typed(self, key: str) -> bool:
        """A group's override, such as callbacks=ema, types the choices in it. A fact has no other cause."""
        typed, is_choice = self.typed or [], key.endswith(_CHOICES)
        is_in_group = is_choice and key.startswith(tuple(f"{group}." for group in typed))
        return key in typed or is_in_group or key in (*self.run.identity.facts, CORPORA)

    def option(self, key: str) -> str | None:
        """The name of the part or option that `key` belongs to."""
        section, _, name = key.rpartition(".")
        if section == "optimizer" and name in SCHEDULER_KEYS:
            section = "scheduler"
        return self.values.get(f"{section}._target_") or self.values.get(f"{section}.name")


def label_groups(groups: Sequence[Group]) -> None:
    """Name each after its sweep's variant or its settings, and add details until the labels differ."""
    for group, label in zip(groups, _labels_from_settings(groups), strict=True):
        group.label = next(iter(group.variants), label)
    for describe in (_labels_from_settings, _changes_on_resuming, _codes, _folders):
        for alike in partition(groups, lambda group: group.label):
            if len(set(details := describe(alike))) > 1:
                for group, detail in zip(alike, details, strict=True):
                    group.label += f" ({detail})" if detail else ""
    rounded = _told_apart([group.label for group in groups], _rounded, range(3, 17))
    for group, label in zip(groups, rounded, strict=True):
        group.exact_label, group.label = group.label, label


def _told_apart(values: list[str], shorten: Callable[[str, int], str], lengths: Iterable[int]) -> list[str]:
    """The values, shortened to the first of the `lengths` that still tells them apart."""
    versions = ([shorten(value, length) for value in values] for length in lengths)
    return next((short for short in versions if len(set(short)) == len(set(values))), values)


def _rounded(label: str, digits: int) -> str:
    """With so many significant digits of a sweeper's numbers."""

    def rounded(number: re.Match[str]) -> str:
        short = f"{float(number[0]):.{digits}g}"
        return number[0] if short == "1" or "+" in short else short  # a decay of 0.99995 is not 1

    return _LONG_NUMBER.sub(rounded, label)


def says_all(label: str, settings: dict[str, str]) -> bool:
    """Whether the label has all the settings. A sweep's may give a key in full, as optimizer.lr for lr."""
    padded, spelt = f" {label} ", [f"{key}={value} " for key, value in settings.items()]
    return all(f" {each}" in padded or f".{each}" in padded for each in spelt)


def differing_settings(groups: Sequence[Group]) -> list[dict[str, str]]:
    """For each group, under short names: the causes of the differences, then all else that differs."""
    described = _causing_settings(groups)
    keys = [key for one, other in combinations(groups, 2) for key in one.runs[0].differences(other.runs[0])]
    for own, group in zip(described, groups, strict=True):
        for key in dict.fromkeys(keys):
            if key in group.identity.settings and as_in_files(key) not in _PATHS:
                own.setdefault(_short_name(key), group.identity.settings[key])
    return described


def _causing_settings(groups: Sequence[Group]) -> list[dict[str, str]]:
    """For each group, its values of the settings that cause the groups to differ."""
    variants = [_Variant.of(group.runs[0]) for group in groups]
    causes = {key for one, other in combinations(variants, 2) for key in _causes(one, other)}
    keys = [key for each in variants for key in each.values]
    order = [key for section in ("experiment", *_OBVIOUS_SECTIONS) for key in keys if key.startswith(section)]
    described: list[dict[str, str]] = [{} for _ in groups]
    for key in sorted(causes, key=lambda key: (not key.endswith(_CHOICES), [*order, *keys].index(key))):
        options = {each.option(key) for each in variants if key in each.values}
        values = _shortened(key, [each.values.get(key, "unset") for each in variants])
        for each, value, own in zip(variants, values, described, strict=True):
            if key in each.values:
                own[_short_name(key)] = value
            elif key.endswith(_CHOICES) or each.option(key) in options:
                own.setdefault(_short_name(key), "none" if key.endswith(_CHOICES) else value)
    return described


def _causes(first: _Variant, second: _Variant) -> list[str]:
    """What differs and was typed, or is a fact such as the corpus. If nothing is, all that differs."""
    keys = first.run.differences(second.run)
    # A held-out set may lie elsewhere and be the same.
    same = ("data.test",) * (first.run.split == second.run.split)
    same += ("data.valid",) * (first.run.sets["valid"] == second.run.sets["valid"])
    keys = [key for key in keys if not as_in_files(key).startswith(same)] or keys[:1]
    if first.typed is not None and second.typed is not None and keys:
        indirect = ["experiment", *SHORTHAND_KEYS * any(key.startswith("model.") for key in keys)]
        differing = [key for key in indirect if first.values.get(key) != second.values.get(key)] + keys
        if typed := [key for key in differing if first.was_typed(key) or second.was_typed(key)]:
            return typed
    # The settings of a part that only one has come with it.
    return [key for key in keys if key.endswith(_CHOICES) or first.option(key) == second.option(key)] or keys


def _labels_from_settings(groups: Sequence[Group]) -> list[str]:
    described = _causing_settings(groups)
    if max(map(len, described)) >= SETTINGS_IN_A_LABEL:  # too many to repeat, so give each group's changes
        first = described[0].items()
        described = [dict(item for item in each.items() if item not in first) for each in described]
    labels = []
    for group, settings in zip(groups, described, strict=True):
        shown = dict(list(settings.items())[:SETTINGS_IN_A_LABEL])
        parts = ("encoder", "attention", "decoder")
        network = " ".join(group.identity.settings.get(f"model.{part}.name", "") for part in parts)
        spelt = " ".join(f"{key}={value}" for key, value in shown.items())
        labels.append(spelt + " …" * (shown != settings) or group.runs[0].pretrained or network)
    return labels


def _changes_on_resuming(groups: Sequence[Group]) -> list[str]:
    changes = [
        [f"{_short_name(key)}={old} until step {step:,}" for step, key, old, _ in group.identity.changes]
        for group in groups
    ]
    return [", ".join(own[:2]) + " …" * (len(own) > 2) for own in changes]


def _codes(groups: Sequence[Group]) -> list[str]:
    same = all(group.identity.has_code_of(groups[0].identity) for group in groups)
    return ["" if same else f"code {group.code}" for group in groups]


def _folders(groups: Sequence[Group]) -> list[str]:
    return [str(group.runs[0].job.folder) for group in groups]


def _short_name(key: str) -> str:
    key = key.removesuffix(".name").removesuffix("._target_").removeprefix(f"{CORPORA}.")
    return key.partition(".")[2] if key.startswith(_OBVIOUS_SECTIONS) else key


def _shortened(key: str, values: list[str]) -> list[str]:
    """Of paths and classes, as few of the last parts as tell them apart."""
    key = as_in_files(key)
    if key == CORPORA:  # the number of those that all have, and the first of the others: 3+news+web
        own = [value.split("+") for value in values]
        shared = set.intersection(*(set(names) for names in own if names != ["unset"]))
        others = ([name for name in names if name not in shared] for names in own)
        spelt = ["+".join([str(len(shared))] * bool(shared) + names) for names in others]
        return _told_apart(spelt, lambda text, n: re.sub(rf"^((?:[^+]*\+){{{n}}}).*", r"\1…", text), [3])
    if key.endswith("._target_"):
        return _told_apart(values, lambda name, kept: ".".join(name.split(".")[-kept:]), [1])
    if key == "init_from":  # without a revision on the Hub, unless that is the difference
        values = _told_apart(values, lambda name, kept: _REVISION.sub(lambda at: at[0][:kept], name), [0, 8])
    if key in ("init_from", *_PATHS) and not any(value.startswith("[") for value in values):
        return _told_apart(values, lambda path, kept: str(PurePath(*PurePath(path).parts[-kept:])), [1, 2, 3])
    return values
