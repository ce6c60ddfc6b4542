"""Repeating a run: `--config-path RUN` makes the run's stored config the one that Hydra composes."""

import argparse
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override

from seq2lab.config.files import CONF
from seq2lab.config.hydra_errors import GROUPS
from seq2lab.config.overrides import flatten
from seq2lab.errors import UserError
from seq2lab.runs.migrations import upgrade_config

# An option of these fills one section. The others also set defaults elsewhere, and a stored config has none.
_SELF_CONTAINED = ("task", "logger", "tokenizer", "model/encoder", "model/attention", "model/output")
_NAME = "stored_run"


def on_stored_config(
    options: argparse.Namespace, overrides: list[Override]
) -> tuple[list[str], list[Override]]:
    """The flags to add and the overrides to keep. Nothing changes without a stored config."""
    config = _read(options)
    if config is None:
        return [], overrides
    stored = dict(flatten(config))
    kept, chosen = [], []
    for override in overrides:
        group = override.key_or_group
        if group in GROUPS:
            if override.value() == stored.get(f"{group.replace('/', '.')}.name"):
                continue  # the run has this option, and keeps its settings of it
            if group not in _SELF_CONTAINED and (group, override.value()) != ("data", "files"):
                raise UserError(
                    f"{override.input_line} cannot be chosen on top of a stored config, because it also sets "
                    "defaults that the run has fixed. Leave out --config-path, and give the run's settings."
                )
            section, _, part = group.partition("/")
            (config[section] if part else config).pop(part or section, None)
            chosen.append({group: None})
        kept.append(override)
    usual = yaml.safe_load((CONF / "config.yaml").read_bytes())
    logging = [each for each in usual["defaults"] if "override hydra/" in str(each)]
    node = {"defaults": ["_self_", *chosen, *logging], "hydra": usual["hydra"], "plugins": [], **config}
    ConfigStore.instance().store(_NAME, node)
    return ["--config-path", str(CONF), "--config-name", _NAME], kept


def _read(options: argparse.Namespace) -> dict[str, Any] | None:
    if not options.config_path:
        return None
    name = (options.config_name or "config").removesuffix(".yaml")
    try:
        config = yaml.safe_load((Path(options.config_path) / f"{name}.yaml").read_bytes())
    except (OSError, ValueError, yaml.YAMLError):
        return None  # Hydra says what is wrong
    is_stored = isinstance(config, dict) and "defaults" not in config and "data.name" in dict(flatten(config))
    return upgrade_config(config) if is_stored else None
