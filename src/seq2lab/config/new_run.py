"""A new run's config in plain values, with the architecture of the model that `init_from` names."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import GROUPS, STORED, as_plain, optimizer_defaults
from seq2lab.config.overrides import as_lines, parse
from seq2lab.config.user_code import require_named_code
from seq2lab.data.kinds import TASKS
from seq2lab.errors import UserError
from seq2lab.runs.dotted import flatten, with_value
from seq2lab.runs.typed import Typed


def resolved(composed: DictConfig, context: Any, line: CommandLine, folder: Path | None) -> dict[str, Any]:
    """`context` is Hydra's part of the config. A job of a sweep has no `folder` yet."""
    config, lines = as_plain(composed), list(context.overrides.task)
    if config.get("resume"):
        raise UserError("resume= takes one run, and no Hydra flag such as -m. Leave one of them out.")
    for group in config.keys() & {"experiment", "sweep"}:  # Hydra has put the file's settings under that key
        raise UserError(f"Make `# @package _global_` the first line of the {group}'s file.")
    config = require_named_code(with_defaults(config), folder, lines, line)
    if not config.get("init_from"):
        return config
    asked = [each.key_or_group.replace("/", ".") for each in parse(lines)]
    if "experiment" in asked:
        usual = line.composer.compose(
            [f"{group}={context.runtime.choices[group]}" for group in ("task", "data")]
        )
        asked += _set_by_experiment(config, as_plain(usual))
    return _with_earlier_model(config, asked)


def typed_record(lines: list[str], context: Any, line: CommandLine) -> Typed | None:
    """For a run with these overrides. On top of a stored config, they would be only part of the story."""
    if line.composer.config_name == STORED:
        return None
    overrides = as_lines([each for each in parse(lines) if not each.is_hydra_override()])
    chosen = {group: context.runtime.choices.get(group) for group in GROUPS}
    return Typed(overrides, {group: option and str(option) for group, option in chosen.items()})


def with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """In `optimizer`, null stands for the default of the chosen optimizer or scheduler."""
    if not isinstance(config.get("optimizer"), dict):
        return config
    defaults, settings = optimizer_defaults(config), {}
    for name, value in config["optimizer"].items():
        if value is not None or f"optimizer.{name}" in defaults:
            settings[name] = defaults[f"optimizer.{name}"] if value is None else value
    return config | {"optimizer": settings}


def _set_by_experiment(config: dict[str, Any], usual: dict[str, Any]) -> list[str]:
    """The keys of the network that have other values in the `usual` config, which has no `experiment=`."""
    from seq2lab.models.build import NETWORK_SETTINGS  # torch takes seconds, which a typo need not wait for

    before = flatten(usual["model"], "model.")
    network = {name: config["model"][name] for name in NETWORK_SETTINGS}
    return [key for key, value in flatten(network, "model.").items() if before.get(key, value) != value]


def _with_earlier_model(config: dict[str, Any], asked: list[str]) -> dict[str, Any]:
    """`config` with the architecture of the model that `init_from` names.

    Of the keys that the user has `asked` for, a dropout is applied, and the rest must agree with that model.
    """
    from seq2lab.config.pairings import check_parent
    from seq2lab.store import load_model

    path = Path(str(config["init_from"])).expanduser().absolute()
    composed = flatten(config)
    model = load_model(path)
    task = model.spec.source.task
    check_parent(task, TASKS.get(str(config["task"].get("source")), task))
    source, target = model.tokenizers
    size, shared = max(len(source or target), len(target)), bool(source and source.model == target.model)
    name: str = (source or target).kind
    if task.has_symbols and config["tokenizer"].get("name") == "symbols" and name in ("char", "word"):
        name = "symbols"  # which learns one of those for each side
    tokenizer = config["tokenizer"] | {"name": name, "vocab_size": size, "shared": shared}
    inherited = {"model": model.spec.network, "tokenizer": tokenizer}
    config = config | {"init_from": str(path), **inherited}
    stored = flatten(inherited)
    for key in asked:
        if not key.startswith(("model.", "tokenizer")):
            continue
        key = f"{key}.name" if f"{key}.name" in composed else key
        # A shorthand such as model.dropout stands for that key of the encoder and of the decoder.
        shorthand = [key.replace("model.", f"model.{part}.", 1) for part in ("encoder", "decoder")]
        meant = [name for name in (key, *shorthand) if name in stored]
        if key.endswith("dropout"):
            for name in meant:
                config = with_value(config, name, composed[key])
        elif not meant or any(stored[name] != composed.get(key) for name in meant):
            raise UserError(f"init_from brings its own architecture and tokenizers. Do not set {key}.")
    return config
