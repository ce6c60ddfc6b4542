"""What a reader needs to repeat a run: a command, the versions, the corpus's hash and every setting."""

import shlex
from contextlib import suppress
from dataclasses import fields
from typing import Any

from hydra.errors import HydraException

from seq2lab import __version__
from seq2lab.config.files import built_in, compose, with_defaults
from seq2lab.config.hydra_app import process_restored
from seq2lab.config.overrides import CORPORA, as_typed
from seq2lab.config.pairings import corpus_class
from seq2lab.config.pretrained import ADJUSTABLE, tuning_defaults
from seq2lab.core.registry import NETWORK_KINDS
from seq2lab.data.kinds import TASKS
from seq2lab.data.lines import printable
from seq2lab.errors import UserError
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import LANGUAGES, read_identity
from seq2lab.runs.relevant import relevant_settings
from seq2lab.runs.result import read_result
from seq2lab.runs.typed import read_typed

GROUPS = (
    *("task", "data", "model/encoder", "model/decoder", "model/attention", "model/output"),
    *("tokenizer", "optimizer", "scheduler"),
)
_NOT_THE_EXPERIMENT = (
    *("logger", "trust", "hydra", "resume"),
    *("validation.samples", "validation.maps", "validation.snapshots"),
)


def describe(folder: RunFolder) -> str:
    """It runs none of the code that the run names."""
    config = folder.read_config()
    if not folder.is_finished:
        raise UserError(f"{folder.path} has not finished. Continue it with: {folder.resume_command()}")
    result, identity, typed = read_result(folder), read_identity(folder), read_typed(folder)
    preset = typed and typed.choices.get("experiment")
    command = shlex.join(["seq2lab", "train", *overrides_for(config, typed.overrides if typed else None)])
    threads = f", {result.threads} thread{'s' * (result.threads != 1)}" if result.threads else ""
    steps = f"{result.steps:,} step{'s' * (result.steps != 1)}"
    changes = ["At step {:,}, {} went from {} to {}.".format(*change) for change in identity.changes]
    changes += [f"At step {stage.step:,}, the code changed." for stage in identity.versions[1:]]
    settings = {"seed": identity.seed, **relevant_settings(config)}
    sections = {
        f"The command with these settings, in seq2lab {__version__}": [command],
        "It began from the preset": [preset] if preset else [],
        "It also needs this code, from a plugin, a package or a notebook's cell": _own_code(config),
        "The run was resumed with changes, and that command has the last settings": changes,
        "Versions": [
            ", ".join(f"{name} {version}" for name, version in result.versions.items()),
            *([f"commit {result.commit}"] if result.commit else []),
        ],
        "Training": [f"{steps}, {result.parameters:,} parameters, on {result.device}{threads}"],
        "Corpus": [f"hash {result.corpus_hash}" + ", synthetic" * result.synthetic],
        "Test scores" if result.test else "Validation scores, as it has no test set": [
            f"{key} {_shown(value)}" for key, value in flatten(result.scores()).items()
        ],
        "What qualifies these scores": result.caveats,
        "Settings": [f"{key}={value}" for key, value in settings.items()],
    }
    blocks = ([title, *map(printable, lines)] for title, lines in sections.items() if lines)
    return "\n\n".join(map("\n  ".join, blocks))


def _own_code(config: dict[str, Any]) -> list[str]:
    """The parts that have no file in conf/, and the classes that a cell or a script has defined."""
    parts = {kind: config["model"].get(kind, {}).get("name") for kind in NETWORK_KINDS}
    parts = {kind: name for kind, name in parts.items() if name and name not in built_in(f"model/{kind}")}
    own = [f"the {kind} {name}" for kind, name in parts.items()]
    return own + [value for value in map(str, flatten(config).values()) if value.startswith("__main__.")]


def overrides_for(config: dict[str, Any], typed: list[str] | None = None) -> list[str]:
    """Those that were `typed`, if they give `config` today. Or else its options, and each setting that
    differs from their defaults or would follow another."""
    wanted = {key: value for key, value in _by_key(config).items() if not key.startswith(_NOT_THE_EXPERIMENT)}
    if wanted.get("loss.alignment") and wanted.get("data.extras.links") == "grammar":
        del wanted["data.extras.links"]  # the one implies the other
    last, implied = [], tuning_defaults(config["model"])
    if config.get("init_from"):  # that model brings the architecture, the tokenizers and its own dropouts
        brought = ("model",) if config.get("init_vocabulary") == "new" else ("model", "tokenizer")
        inherited = [key for key in wanted if key.startswith(brought)]
        settings = {key: wanted.pop(key) for key in inherited if key != "tokenizer.sampling"}
        own = ADJUSTABLE if implied else [key for key in settings if key.endswith("dropout")]
        last = [_override(key, value) for key, value in settings.items() if key in own and value is not None]
        if "tokenizer" not in brought:  # unless it is typed, the form is the parent's
            last.append(_override("data.unicode", wanted.pop("data.unicode")))
    for group in GROUPS:
        if group in wanted and wanted[group] not in built_in(group):  # composing it would need its plugin
            last.append(f"{group}={wanted.pop(group)}")
            own = [key for key in wanted if key.startswith(f"{group.replace('/', '.')}.")]
            last += [f"++{_override(key, wanted.pop(key))}" for key in own]
    with process_restored():
        if typed is not None:
            with suppress(HydraException, UserError):  # they may rest on a sweep or a preset of the user's
                lines = _with_stored_values(typed, wanted)
                if not _differences(wanted, compose([*implied, *lines])):
                    return [*lines, *last]
        options = [f"{group}={wanted[group]}" for group in GROUPS if group in wanted]
        return [*options, *_differences(wanted, compose([*implied, *options], resolve=False)), *last]


def _with_stored_values(typed: list[str], wanted: dict[str, Any]) -> list[str]:
    """The text that was typed may read the environment or name a lost file, so each value is the config's."""
    lines = []
    for key, _, text in (line.partition("=") for line in typed):
        if key.lstrip("+") in wanted:
            lines.append(_override(key, wanted[key.lstrip("+")]))
        # A preset's network may not be that of init_from's model.
        elif key in ("callbacks", "experiment") and text in built_in(key) and not wanted.get("init_from"):
            lines.append(f"{key}={text}")
    return lines


def _differences(wanted: dict[str, Any], composed: dict[str, Any]) -> list[str]:
    """The overrides that give `composed` the `wanted` settings."""
    now = _by_key(with_defaults(composed))
    corpus = corpus_class(wanted["data"], TASKS[wanted["task.source"]])
    unlisted = {f"data.{each.name}": each.default for each in fields(corpus)}  # conf/ leaves some out
    lines = [f"~{key}" for key in now if key.startswith(("callbacks.", *CORPORA)) and key not in wanted]
    for key, value in wanted.items():
        if key not in now:
            is_added = key.startswith(("callbacks.", "scheduler.", *CORPORA))
            if is_added or value not in (None, unlisted.get(key)):
                lines.append(f"++{_override(key, value)}")
        # As they are typed, since trainer.val_check_interval=1.0 is an epoch, and 1 is a step.
        elif as_typed(value) != as_typed(now[key]) and (key not in LANGUAGES or value or now[key]):
            lines.append(_override(key, value))
    return lines


def _by_key(config: dict[str, Any]) -> dict[str, Any]:
    """The settings, with the name of each option under the key of its group."""
    settings = flatten(config)
    options = {group: settings.pop(f"{group.replace('/', '.')}.name", "custom") for group in GROUPS}
    return options | settings


def _override(key: str, value: Any) -> str:
    return f"{key}=" + as_typed(value, quoted=True).replace("${", r"\${")  # stored text stays text


def _shown(value: Any) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)
