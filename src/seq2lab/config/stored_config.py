"""Repeating a run: `--config-path RUN` makes the run's stored config the one that Hydra composes."""

import re
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override

from seq2lab.config.files import CONF, SCHEDULER_KEYS, STORED
from seq2lab.config.hydra_errors import GROUPS
from seq2lab.config.overrides import flatten, parse, with_targets
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder

# An option of these fills one section. The others also set defaults elsewhere, and a stored config has none.
_SELF_CONTAINED = (
    *("task", "tokenizer", "model/encoder", "model/attention", "model/output"),
    *("callbacks", "logger", "optimizer", "scheduler"),
)


def on_stored_config(folder: Path, name: str, overrides: list[Override]) -> list[Override]:
    """Give Hydra the stored config under the name STORED. Returns the overrides to apply to it."""
    config = _read(folder, name)
    stored = dict(flatten(config))
    targets = {each.key_or_group: each.value() for each in overrides}
    kept, added, chosen = [], [], []
    for override in parse(with_targets([str(each.input_line) for each in overrides])):
        group, option = override.key_or_group, override.value()
        if group not in GROUPS:  # the first command's +key may be repeated, though the key is there by now
            kept += parse([f"+{override.input_line}"]) if override.is_add() else [override]
            continue
        target = f"{group}._target_"
        has_class = option == "custom" and target in stored and targets.get(target) in (None, stored[target])
        if has_class or (option and option == stored.get(f"{group.replace('/', '.')}.name")):
            continue  # the run has this option, and keeps its settings of it
        if group not in _SELF_CONTAINED and (group, option) != ("data", "files"):
            raise UserError(
                f"{override.input_line} cannot be chosen on top of a stored config, because it also sets "
                "defaults that the run has fixed. Leave out --config-path, and give the run's settings."
            )
        if group == "callbacks" and option:  # these are added, and the run's own settings of them win
            added.append({group: None})
        else:
            _remove_section(config, group)
            chosen.append({group: None})
        kept.append(override)
    usual = yaml.safe_load((CONF / "config.yaml").read_bytes())
    logging = [each for each in usual["defaults"] if "override hydra/" in str(each)]
    node = {
        "defaults": [*added, "_self_", *chosen, *logging],
        "hydra": usual["hydra"],
        "callbacks": {},
    } | _as_text(config)
    ConfigStore.instance().store(STORED, node)
    return kept


def _read(folder: Path, name: str) -> dict[str, Any]:
    """Hydra never reads the file itself, because a `hydra` section or a `defaults` list can run code."""
    run = RunFolder(folder)
    run.config = folder / f"{name.removesuffix('.yaml')}.yaml"
    config = run.read_config()
    for key in config.keys() & {"defaults", "hydra", "grid", "variants"}:
        raise UserError(
            f"{run.config} has `{key}`, which no run stores, and which could run code. "
            "--config-path is for a run's folder. For configs of your own, use --config-dir."
        )
    return config


def _remove_section(config: dict[str, Any], group: str) -> None:
    section, _, part = group.partition("/")
    if group in ("optimizer", "scheduler"):  # the scheduler has two keys in the optimizer's section
        optimizer = config.get("optimizer", {}).items()
        config["optimizer"] = {k: v for k, v in optimizer if (k in SCHEDULER_KEYS) == (group == "optimizer")}
    if group != "optimizer":
        (config[section] if part else config).pop(part or section, None)


def _as_text(value: Any) -> Any:
    """Escapes interpolations, which could read the environment's secrets into the new run's config."""
    if isinstance(value, dict):
        return {key: _as_text(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_as_text(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
