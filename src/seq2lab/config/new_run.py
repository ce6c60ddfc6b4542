"""A new run's config in plain values, with the architecture of the model that `init_from` names."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import STORED, Composer, as_plain
from seq2lab.config.overrides import flatten, parse, with_value
from seq2lab.config.plugins import with_loaded_plugins
from seq2lab.config.trust import refuse_unnamed_code
from seq2lab.errors import UserError


def resolved(composed: DictConfig, context: Any, line: CommandLine, folder: Path | None) -> dict[str, Any]:
    """`context` is Hydra's part of the config. A job of a sweep has no `folder` yet."""
    config, overrides = as_plain(composed), parse(list(context.overrides.task))
    if config.get("resume"):
        raise UserError(
            "resume= takes one run, and no Hydra flag such as -m. Give it alone on the command line."
        )
    if line.composer.config_name == STORED:
        refuse_unnamed_code(config, folder, overrides, line)
    config = with_defaults(with_loaded_plugins(config), line.composer)
    if not config.get("init_from"):
        return config
    asked = [each.key_or_group.replace("/", ".") for each in overrides]
    if "experiment" in asked:
        usual = line.composer.compose([f"data={context.runtime.choices['data']}"])
        asked += _set_by_experiment(config, as_plain(usual))
    return _with_earlier_model(config, asked)


def with_defaults(config: dict[str, Any], composer: Composer) -> dict[str, Any]:
    """In `optimizer`, null stands for the default of the chosen optimizer or scheduler."""
    settings = config.get("optimizer")
    if not isinstance(settings, dict) or None not in settings.values():
        return config
    names = {group: dict(flatten(config)).get(f"{group}.name") for group in ("optimizer", "scheduler")}
    choices = [
        f"{group}={name if name in composer.options(group) else 'custom'}" for group, name in names.items()
    ]
    usual = as_plain(composer.preview(choices))["optimizer"]
    filled = {key: usual.get(key) if value is None else value for key, value in settings.items()}
    return config | {
        "optimizer": {key: value for key, value in filled.items() if value is not None or key in usual}
    }


def _set_by_experiment(config: dict[str, Any], usual: dict[str, Any]) -> list[str]:
    """The keys of the network that have other values in the `usual` config, which has no `experiment=`."""
    from seq2lab.models.build import NETWORK_SETTINGS  # torch takes seconds, which a typo need not wait for

    before = dict(flatten(usual["model"], "model."))
    network = {name: config["model"][name] for name in NETWORK_SETTINGS}
    return [key for key, value in flatten(network, "model.") if before.get(key, value) != value]


def _with_earlier_model(config: dict[str, Any], asked: list[str]) -> dict[str, Any]:
    """`config` with the architecture of the model that `init_from` names.

    Of the keys that the user has `asked` for, a dropout is applied, and the rest must agree with that model.
    """
    from seq2lab.store import load_model

    path = Path(str(config["init_from"])).expanduser().absolute()
    composed = dict(flatten(config))
    model = load_model(path)
    source, target = model.source_tokenizer, model.target_tokenizer
    size, shared = max(len(source), len(target)), source.model == target.model
    tokenizer = config["tokenizer"] | {"name": source.kind, "vocab_size": size, "shared": shared}
    inherited = {"model": model.spec.network, "tokenizer": tokenizer}
    config = config | {"init_from": str(path), **inherited}
    stored = dict(flatten(inherited))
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
