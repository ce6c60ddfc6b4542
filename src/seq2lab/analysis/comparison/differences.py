"""Naming the differences between runs by their causes: hidden_size=512, not each layer that follows it."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import PurePath

from seq2lab.analysis.comparison.runs import Run
from seq2lab.runs.identity import CORPUS_PATHS, STEP, Identity
from seq2lab.runs.relevant import shorthand_of

# Defaults that labels leave out, for the runs that did not store those of their parts.
_DEFAULTS = {
    "summary": "last",
    "cell": "lstm",
    "input_feeding": "true",
    "window": "10",
    "heads": "4",
    "feed_forward_factor": "2",
}
_ATTENTION_OF_DECODER = {"plain": "none", "transformer": "multihead"}
_OVERRULED_BY = {
    "trainer.max_epochs": "trainer.max_steps",
    "search.split_sentences": "validation.whole_lines",
}
_CHOICES = (".name", "._target_")
_OBVIOUS_SECTIONS = ("model.", "loss.", "optimizer.", "trainer.", "search.")  # in a label's order


def differences(first: Run, second: Run) -> list[str]:
    """The keys that keep two runs apart. A sweep's variants may be about how a step is split."""
    ours, theirs = first.identity, second.identity
    if first.job.variant != second.job.variant and ours.split != theirs.split:
        ours = Identity(ours.seed, ours.stages, ours.facts | {STEP: "another"})
    return ours.differences(theirs)


def stated(runs: Sequence[Run]) -> list[dict[str, str]]:
    """For each run, under short names, its values of the settings that cause the runs to differ."""
    causes = dict.fromkeys(key for pair in combinations(runs, 2) for key in _causes(*pair))
    identities = [run.identity for run in runs]
    order = [key for identity in identities for key in (*identity.settings, *identity.facts)]
    order.sort(
        key=lambda key: next((n for n, each in enumerate(_OBVIOUS_SECTIONS) if key.startswith(each)), 9)
    )
    described: list[dict[str, str]] = [{} for _ in runs]
    for key in sorted(causes, key=lambda key: (not key.endswith(_CHOICES), order.index(key))):
        options = {_option(key, each) for each in identities if key in each.settings}
        values = [each.settings.get(key) or each.facts.get(key, "unset")[:10] for each in identities]
        for each, value, own in zip(identities, _shortened(key, values), described, strict=True):
            if key in each.settings | each.facts:
                own[short_name(key)] = value
            elif key.endswith(_CHOICES) or _option(key, each) in options:
                own.setdefault(short_name(key), "none" if key.endswith(_CHOICES) else value)
    return described


def short_name(key: str) -> str:
    key = key.removesuffix(".name").removesuffix("._target_")
    return key.partition(".")[2] if key.startswith(_OBVIOUS_SECTIONS) else key


def _causes(first: Run, second: Run) -> list[str]:
    pair = first.identity, second.identity
    keys = differences(first, second)
    causes = []
    for key in keys:
        while (shorthand := shorthand_of(key)) and all(_follows(key, each) for each in pair):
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
        return not any(each.settings.get("model.decoder.name") in _ATTENTION_OF_DECODER for each in holders)
    if key.endswith(_CHOICES) or not holders:
        return True
    if _option(key, first) == _option(key, second) and key != "model.layers":
        return True
    # The key belongs to a part that only one run has. Of a callback, the label names just the class.
    unknown = (None,) if len(holders) == 1 else ()
    return any(_default(key, each) not in (*unknown, each.settings[key]) for each in holders)


def _default(key: str, identity: Identity) -> str | None:
    """The value that `key` has in this run unless it is set; None if that is not known."""
    settings = identity.settings
    if key == "model.layers":  # only a whole Transformer is deeper
        is_whole = settings.get("model.encoder.name") == settings.get("model.decoder.name") == "transformer"
        return "2" if is_whole else "1"
    if (shorthand := shorthand_of(key)) in settings:
        return settings[str(shorthand)]
    known = _DEFAULTS.get(key.rpartition(".")[2]) if key.startswith("model.") else None
    return identity.defaults.get(key, known)


def _follows(key: str, identity: Identity) -> bool:
    return key in identity.settings and identity.settings[key] == identity.settings.get(
        str(shorthand_of(key))
    )


def _option(key: str, identity: Identity) -> str | None:
    """The name of the part or option that `key` belongs to."""
    section = (
        "scheduler" if key in ("optimizer.warmup_steps", "optimizer.decay_share") else key.rpartition(".")[0]
    )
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
