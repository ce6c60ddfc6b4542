"""Labelling groups by the causes of their differences: hidden_size=512, not each layer that follows it."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from pathlib import PurePath

from seq2lab.analysis.comparison.groups import Group, partition
from seq2lab.analysis.comparison.runs import Run
from seq2lab.runs.identity import CORPUS_PATHS, Identity
from seq2lab.runs.relevant import SCHEDULER_KEYS, shorthand_of

SETTINGS_IN_A_LABEL = 3
_LONG_NUMBER = re.compile(r"(?<==)-?(?:0\.0*[1-9]\d{4,}|[1-9]\d*\.\d{4,})(?:e-?\d+)?(?![\w.])")
# Defaults that labels leave out, for the runs that did not store those of their parts.
_DEFAULTS = {
    "summary": "last",
    "cell": "lstm",
    "input_feeding": "true",
    "window": "10",
    "heads": "4",
}
_PRESETS = {"feed_forward_factor": "2"}  # where conf/ departs from the default that a run stores
_TRANSFORMERS_OWN = ("model.layers", "optimizer.lr", "optimizer.warmup_steps")  # it has other defaults
_SET_THE_ATTENTION = ("plain", "transformer")  # decoders
_OVERRULED_BY = {
    "trainer.max_epochs": "trainer.max_steps",
    "search.split_sentences": "validation.whole_lines",
    "task.source": "task.name",
}
# Unless they are set, these switches are on just where another setting has this value.
_SWITCHED_ON_BY = {
    "model.share_embeddings": ("model.output.name", "copy"),
    "tokenizer.shared": ("model.share_embeddings", "true"),
}
_EITHER_OR = ("trainer.batch_size", "trainer.batch_tokens")  # a label names only the one that is set
_CHOICES = (".name", "._target_")
# A label leaves out the names of these sections, and gives their settings first.
_OBVIOUS_SECTIONS = ("model.", "loss.", "optimizer.", "trainer.", "search.")


def label_groups(groups: Sequence[Group]) -> None:
    """Name each after its sweep's variant or its settings, and add details until the labels differ."""
    for group, label in zip(groups, _labels_from_settings(groups), strict=True):
        group.label = next(iter(group.variants), label)
    for describe in (_labels_from_settings, _changes_on_resuming, _codes, _folders):
        for alike in partition(groups, lambda group: group.label):
            if len(set(details := describe(alike))) > 1:
                for group, detail in zip(alike, details, strict=True):
                    group.label += f" ({detail})" if detail else ""
    for group, label in zip(groups, _rounded([group.label for group in groups]), strict=True):
        group.exact_label, group.label = group.label, label


def _rounded(labels: Sequence[str]) -> list[str]:
    """With three significant digits of a sweeper's numbers, or as many as tell the labels apart."""
    for digits in range(3, 17):
        short = [_LONG_NUMBER.sub(partial(_round, digits), label) for label in labels]
        if len(set(short)) == len(set(labels)):
            return short
    return list(labels)


def _round(digits: int, number: re.Match[str]) -> str:
    short = f"{float(number[0]):.{digits}g}"
    return number[0] if short == "1" or "+" in short else short  # a decay of 0.99995 is not 1


def says_all(label: str, settings: dict[str, str]) -> bool:
    """Whether the label has all the settings. A sweep's may give a key in full, as optimizer.lr for lr."""
    padded, spelt = f" {label} ", [f"{key}={value} " for key, value in settings.items()]
    return all(f" {each}" in padded or f".{each}" in padded for each in spelt)


def differing_settings(groups: Sequence[Group]) -> list[dict[str, str]]:
    """For each group, under short names: the causes of the differences, then all else that differs."""
    described = _causing_settings(groups)
    known = [group.identity.defaults | group.identity.settings for group in groups]
    keys = [key for one, other in combinations(groups, 2) for key in one.runs[0].differences(other.runs[0])]
    for key in dict.fromkeys([*keys, *(key for group in groups for key in group.identity.defaults)]):
        if key not in CORPUS_PATHS and len({values[key] for values in known if key in values}) > 1:
            for own, values in zip(described, known, strict=True):
                if key in values:
                    own.setdefault(_short_name(key), values[key])
    return described


def _causing_settings(groups: Sequence[Group]) -> list[dict[str, str]]:
    """For each group, its values of the settings that cause the groups to differ."""
    causes = {key for one, other in combinations(groups, 2) for key in _causes(one.runs[0], other.runs[0])}
    identities = [group.identity for group in groups]
    keys = [key for identity in identities for key in (*identity.settings, *identity.facts)]
    order = [key for section in _OBVIOUS_SECTIONS for key in keys if key.startswith(section)] + keys
    described: list[dict[str, str]] = [{} for _ in groups]
    for key in sorted(causes, key=lambda key: (not key.endswith(_CHOICES), order.index(key))):
        options = {_option(key, each) for each in identities if key in each.settings}
        values = [each.settings.get(key) or each.facts.get(key, "unset")[:10] for each in identities]
        for each, value, own in zip(identities, _shortened(key, values), described, strict=True):
            if key in _EITHER_OR and each.settings.get(key, "null") == "null":
                continue
            if key in each.settings | each.facts:
                own[_short_name(key)] = value
            elif key.endswith(_CHOICES) or _option(key, each) in options:
                own.setdefault(_short_name(key), "none" if key.endswith(_CHOICES) else value)
    return described


def _labels_from_settings(groups: Sequence[Group]) -> list[str]:
    described = _causing_settings(groups)
    if max(map(len, described)) >= SETTINGS_IN_A_LABEL:  # too many to repeat, so give each group's changes
        first = described[0]
        described = [
            {key: value for key, value in each.items() if first.get(key) != value} for each in described
        ]
    labels = []
    for group, settings in zip(groups, described, strict=True):
        shown = dict(list(settings.items())[:SETTINGS_IN_A_LABEL])
        parts = ("encoder", "attention", "decoder")
        network = " ".join(group.identity.settings.get(f"model.{part}.name", "") for part in parts)
        spelt = " ".join(f"{key}={value}" for key, value in shown.items())
        labels.append(spelt + " …" * (shown != settings) or network)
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
    key = key.removesuffix(".name").removesuffix("._target_")
    return key.partition(".")[2] if key.startswith(_OBVIOUS_SECTIONS) else key


def _causes(first: Run, second: Run) -> list[str]:
    pair = first.identity, second.identity
    keys = first.differences(second)
    causes = []
    for key in keys:
        # A setting that has its shorthand's value in both runs only follows that.
        while (shorthand := shorthand_of(key)) and all(
            each.settings.get(key, "") == each.settings.get(shorthand) for each in pair
        ):
            key = shorthand
        if _was_chosen(key, *pair):
            causes.append(key)
    causes = [key for key in causes if _OVERRULED_BY.get(key) not in causes]
    # A held-out set may lie elsewhere and be the same.
    same = ("data.test", "data.valid") if first.valid_set == second.valid_set else ("data.test",)
    return [key for key in causes if not key.startswith(same)] or keys[:1]


def _was_chosen(key: str, first: Identity, second: Identity) -> bool:
    """Whether somebody set this key, as opposed to its coming with a part or a shorthand."""
    holders = [each for each in (first, second) if key in each.settings]
    if key == "model.attention.name":
        return not any(each.settings.get("model.decoder.name") in _SET_THE_ATTENTION for each in holders)
    if key in _SWITCHED_ON_BY:
        cause, value = _SWITCHED_ON_BY[key]
        return any((each.settings[key] == "true") != (each.settings.get(cause) == value) for each in holders)
    if key.endswith(_CHOICES) or not holders:
        return True
    comes_with_the_model = key in _TRANSFORMERS_OWN and any(map(_is_transformer, holders))
    if _option(key, first) == _option(key, second) and not comes_with_the_model:
        return True
    # The key belongs to a part that only one run has. Of a callback, the label names just the class.
    unknown = (None,) if len(holders) == 1 else ()
    return any(_default(key, each) not in (*unknown, each.settings[key]) for each in holders)


def _default(key: str, identity: Identity) -> str | None:
    """The value that `key` has in this run unless it is set; None if that is not known."""
    settings = identity.settings
    if key == "model.layers":  # only a whole Transformer is deeper
        return settings.get("model.transformer_layers", "2") if _is_transformer(identity) else "1"
    if (shorthand := shorthand_of(key)) in settings:
        return settings[str(shorthand)]
    name = key.rpartition(".")[2] if key.startswith("model.") else ""
    return _PRESETS.get(name) or identity.defaults.get(key, _DEFAULTS.get(name))


def _is_transformer(identity: Identity) -> bool:
    return all(
        identity.settings.get(f"model.{half}.name") == "transformer" for half in ("encoder", "decoder")
    )


def _option(key: str, identity: Identity) -> str | None:
    """The name of the part or option that `key` belongs to."""
    section, _, name = key.rpartition(".")
    if section == "optimizer" and name in SCHEDULER_KEYS:
        section = "scheduler"
    return identity.settings.get(f"{section}._target_") or identity.settings.get(f"{section}.name")


def _shortened(key: str, values: list[str]) -> list[str]:
    """Of paths and classes, as few of the last parts as tell them apart."""
    classes = [value.rpartition(".")[2] for value in values]
    if key.endswith("._target_") and len(set(classes)) == len(set(values)):
        return classes
    if key in ("init_from", *CORPUS_PATHS) and not any(value.startswith("[") for value in values):
        for kept in (1, 2, 3):
            ends = [str(PurePath(*PurePath(value).parts[-kept:])) for value in values]
            if len(set(ends)) == len(set(values)):
                return ends
    return values
