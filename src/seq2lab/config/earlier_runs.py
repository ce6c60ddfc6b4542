"""Configs that come from an earlier run: all of it for `resume`, the model for `init_from`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from seq2lab.config.job import Job
from seq2lab.config.overrides import flatten, parse, unknown_setting, with_value
from seq2lab.config.plugins import load_named_plugins, with_loaded_plugins
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder

log = logging.getLogger(__name__)

# What a resumed run may change. A checkpoint also notices another corpus, or another size of step.
ADJUSTABLE = ("trainer.", "optimizer.", "logger.", "data.", "validation.samples", "validation.maps")


def resumed_job(path: Path, overrides: list[Override]) -> Job:
    """The run's own config.yaml, with those overrides that leave it the same run."""
    folder = RunFolder(path.expanduser())
    config = folder.read_config()
    if typed := [each for each in overrides if each.key_or_group == "plugins"]:
        config = config | {"plugins": load_named_plugins(typed)}
    config = with_loaded_plugins(config)
    if any(each.key_or_group == "trainer.max_epochs" for each in overrides) and "trainer" in config:
        config = with_value(config, "trainer.max_steps", None)  # the stored one would overrule it
    for override in overrides:
        key = override.key_or_group.replace("/", ".")
        if key == "hydra.run.dir" and Path(str(override.value())).resolve() != folder.path.resolve():
            raise UserError("A run resumes in its own folder. To keep that as it is, resume a copy of it.")
        # The command that began the run may be repeated with resume= added.
        if key in ("experiment", "init_from"):
            log.info("%s is not read: a resumed run keeps its own config.", override.input_line)
        if key in ("resume", "experiment", "init_from", "plugins") or key.startswith("hydra."):
            continue
        stored = dict(flatten(config))
        key = f"{key}.name" if f"{key}.name" in stored else key
        if key not in stored:
            raise unknown_setting(key, list(stored))
        if override.is_sweep_override() or (
            override.value() != stored[key] and not key.startswith(ADJUSTABLE)
        ):
            raise UserError(
                f"A resumed run keeps its {key}, which is {stored[key]}. "
                f"Leave that out, or start a new run from its model with init_from={folder.path}"
            )
        config = with_value(config, key, override.value())
    return Job(config, str(folder.path), folder.path.resolve().name, resuming=True)


def resolved(composed: DictConfig, context: Any, compose: Callable[[list[str]], Any]) -> dict[str, Any]:
    """A new run's config in plain values. `context` is Hydra's part of it, and `compose` takes overrides."""
    config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    if config.get("resume"):
        raise UserError(
            "resume= takes one run, and no Hydra flag such as -m. Give it alone on the command line."
        )
    config = with_loaded_plugins(config)
    if not config.get("init_from"):
        return config
    asked = [each.key_or_group.replace("/", ".") for each in parse(list(context.overrides.task))]
    if "experiment" in asked:
        asked += _set_by_experiment(config, compose([f"data={context.runtime.choices['data']}"]))
    return _with_earlier_model(config, asked)


def _set_by_experiment(config: dict[str, Any], usual: DictConfig) -> list[str]:
    """The keys of the network that have other values in the `usual` config, which has no `experiment=`."""
    from seq2lab.models.build import NETWORK_SETTINGS  # torch takes seconds, which a typo need not wait for

    before = dict(flatten(cast(dict[str, Any], OmegaConf.to_container(usual.model, resolve=True)), "model."))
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
