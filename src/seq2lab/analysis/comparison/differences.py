"""Which settings can change a run's translations, and which of those explain why groups differ."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePath

from seq2lab.analysis.comparison.defaults import GROUPS, Flat, defaults_for, followed, resolved
from seq2lab.analysis.comparison.runs import Run
from seq2lab.data.filters import MAX_LENGTH, MAX_RATIO

# These act only through the keys that follow them.
SHORTHANDS = (
    *("model.hidden_size", "model.attention_size", "model.layers", "model.transformer_layers"),
    *("model.dropout", "model.modern", "model.deep_output"),
)
# Sections and keys that change what is logged or where the work is done, not what is learnt. The test set and
# BLEU's tokenizer are checked by their content instead.
IRRELEVANT = (
    *("seed", "resume", "plugins", "logger", "hydra", "sweep"),
    *("trainer.log_every_n_steps", "trainer.checkpoint_minutes", "trainer.accelerator"),
    *("validation.samples", "validation.maps", "validation.snapshots", "validation.bleu_tokenizer"),
    *("data.test", "data.test_source", "data.test_target"),
    *("data.root", "data.encoding", "data.columns", "data.reuse_column"),
    *("trainer.micro_batch_tokens", "search.split_sentences"),
)
CORPUS = "corpus"  # stands for the text itself, which a path does not vouch for
UNSET = "unset"
_VALID = ("data.valid", "data.valid_source", "data.valid_target")
_PATHS = ("init_from", "data.train", "data.train_source", "data.train_target", *_VALID)
_OBVIOUS_SECTIONS = ("model.", "optimizer.", "trainer.", "loss.", "search.")


@dataclass(frozen=True)
class Setup:
    """A run's relevant settings, spelt as on a command line."""

    values: dict[str, str]
    implied: frozenset[str]  # keys that have what their option or their shorthand gives them anyway

    @property
    def identity(self) -> frozenset[tuple[str, str]]:
        return frozenset(item for item in self.values.items() if item[0] not in SHORTHANDS)

    def option(self, key: str) -> str | None:
        """The name of the option that `key` belongs to."""
        owner = f"{key.rpartition('.')[0]}.name"
        return None if owner == key else self.values.get(owner)


def setups(runs: Sequence[Run]) -> list[Setup]:
    data: dict[str, Flat] = {}
    splits: dict[object, Flat] = {}
    configs = []
    for run in runs:
        own = {key: value for key, value in run.config.items() if key.startswith("data.")}
        rest = {key: value for key, value in run.config.items() if key not in own}
        rest |= splits.setdefault(run.kind_of_step, run.split)
        # Splitting lines into sentences makes a difference only if a line was split.
        rest["validation.whole_lines"] = not run.result.split_lines
        # The same text is the same corpus, from whichever files and through whichever filters.
        corpus = run.result.corpus_hash
        configs.append(rest | data.setdefault(corpus, own) | {CORPUS: corpus[:10]})
    if len({run.valid_set for run in runs}) == 1:
        configs = [{key: value for key, value in each.items() if key not in _VALID} for each in configs]
    return [_setup(config, configs) for config in configs]


def causes(chosen: Sequence[Setup]) -> list[str]:
    """The keys that differ between the setups for no other reason than that someone set them."""
    keys = dict.fromkeys(key for setup in chosen for key in setup.values if key != CORPUS)
    pairs = list(combinations(chosen, 2))
    found = [key for key in keys if any(_differs(key, *pair) for pair in pairs)]
    # Where that leaves a difference unexplained, the plain list of keys does explain it.
    for first, second in pairs:
        differing = [key for key in [*keys, CORPUS] if first.values.get(key) != second.values.get(key)]
        if first.identity != second.identity and not set(differing) & set(found):
            found.append(min(differing, key=lambda key: not key.endswith(".name")))
        explained = [key for key in differing if key in found]
        if CORPUS in differing and not any(key.startswith(("data.", CORPUS)) for key in explained):
            found.append(CORPUS)
    return sorted(found, key=lambda key: not key.endswith(".name"))


def stated(chosen: Sequence[Setup]) -> list[dict[str, str]]:
    """For each setup, its values of the causes, under short names."""
    described: list[dict[str, str]] = [{} for _ in chosen]
    for key in causes(chosen):
        options = {setup.option(key) for setup in chosen if key in setup.values}
        values = [setup.values.get(key, UNSET) for setup in chosen]
        for setup, value, own in zip(chosen, _shortened(key, values), described, strict=True):
            if key in setup.values or (key not in SHORTHANDS and setup.option(key) in options):
                own[_short_name(key)] = value
    return described


def _setup(config: Flat, everyone: Sequence[Flat]) -> Setup:
    defaults = defaults_for(config)

    # A key that came after this run was made has a default that does what was done before.
    later = {key for other in everyone for key in other if key in defaults and key not in config}
    values = config | {
        key: resolved(key, defaults, config)
        for key in sorted(later)
        if any(key in other and _same_option(key, config, other) for other in everyone)
    }
    if isinstance(steps := values.get("trainer.max_steps"), int):
        values |= {"trainer.max_epochs" if steps > 0 else "trainer.max_steps": None}
    if isinstance(interval := values.get("trainer.val_check_interval"), float):
        values["trainer.val_check_interval"] = repr(interval)  # 1.0 is an epoch, and 1 is a step
    for key, limit in (("data.max_length", MAX_LENGTH), ("data.max_ratio", MAX_RATIO)):
        if values.get(key) == "auto":
            values[key] = limit
    if precision := values.get("trainer.precision"):
        values["trainer.precision"] = str(precision).partition("-")[0]  # bf16 is bf16-mixed
    spelt = {key: _spell(value) for key, value in values.items() if not _is_irrelevant(key)}
    implied = {
        key for key in spelt if key in defaults and spelt[key] == _spell(resolved(key, defaults, config))
    }

    def is_followed(shorthand: str) -> bool:
        followers = (key for key in implied if followed(defaults[key]) == shorthand)
        return any(key not in SHORTHANDS or is_followed(key) for key in followers)

    idle = [key for key in SHORTHANDS if not is_followed(key)]
    return Setup({key: value for key, value in spelt.items() if key not in idle}, frozenset(implied))


def _differs(key: str, first: Setup, second: Setup) -> bool:
    if first.values.get(key) == second.values.get(key):
        return False
    holders = [setup for setup in (first, second) if key in setup.values]
    if key == "trainer.max_epochs" and len({each.values.get("trainer.max_steps") for each in holders}) > 1:
        return "null" not in (first.values.get(key), second.values.get(key))
    if len(holders) == 2:
        return not all(key in setup.implied for setup in holders)
    if key in SHORTHANDS:
        return False
    # Only one side has the key: as a rule because it belongs to that side's option.
    return first.option(key) == second.option(key) or (
        key not in holders[0].implied and key in defaults_for(holders[0].values)
    )


def _same_option(key: str, first: Flat, second: Flat) -> bool:
    group = key.rpartition(".")[0]
    return group not in GROUPS or first.get(f"{group}.name") == second.get(f"{group}.name")


def _is_irrelevant(key: str) -> bool:
    return key in IRRELEVANT or key.partition(".")[0] in IRRELEVANT


def _spell(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _short_name(key: str) -> str:
    key = key.removesuffix(".name")
    return key.partition(".")[2] if key.startswith(_OBVIOUS_SECTIONS) else key


def _shortened(key: str, values: list[str]) -> list[str]:
    """Of paths, as few of the last parts as tell them apart."""
    if key in _PATHS and not any(value.startswith("[") for value in values):
        for kept in (1, 2, 3):
            ends = [str(PurePath(*PurePath(value).parts[-kept:])) for value in values]
            if len(set(ends)) == len(set(values)):
                return ends
    return values
