"""A run's stored config as the one that Hydra composes, for `--config-path RUN` and `resume=RUN`."""

import logging
import re
import shlex
from typing import Any

from hydra.core.config_store import ConfigStore

from seq2lab.config.files import CONF, GROUPS, STORED, Composer, read_yaml
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import as_typed, parse, typed_values, with_targets
from seq2lab.data.lines import printable
from seq2lab.errors import UserError
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.relevant import SCHEDULER_KEYS
from seq2lab.runs.wandb_files import own_identity

log = logging.getLogger(__name__)

# An option of these fills one section. The others also set defaults elsewhere, and a stored config has none.
_SELF_CONTAINED = (
    *("tokenizer", "model/encoder", "model/attention", "model/output"),
    *("callbacks", "logger", "optimizer", "scheduler"),
)


def on_stored_config(run: RunFolder, lines: list[str], resuming: bool = False) -> list[str]:
    """Give Hydra the run's config under the name STORED. Returns the overrides to apply to it."""
    config = run.read_config()  # Hydra never reads the file itself
    for key in config.keys() & {"defaults", "hydra", "grid", "variants"}:
        raise UserError(
            f"{run.config} has `{key}`, which no run stores, and which could run code. "
            "For configs of your own, use --config-dir."
        )
    stored, typed = flatten(config), typed_values(lines)
    kept: list[str] = []
    defaults: list[Any] = ["_self_"]
    for override in parse(with_targets(lines)):
        line, group, option = str(override.input_line), override.key_or_group, override.value()
        if group not in GROUPS:  # the first command's +key may be repeated, though the key is there by now
            kept.append(f"+{line}" if override.is_add() else line)
            continue
        target = f"{group}._target_"
        has_class = option == "custom" and target in stored and typed.get(target) in (None, stored[target])
        if has_class or (option and option == stored.get(f"{group.replace('/', '.')}.name")):
            continue  # the run has this option, and keeps its settings of it
        if group not in _SELF_CONTAINED and (group, option) != ("data", "files"):
            raise UserError(
                f"{line} cannot be chosen on top of a stored config, because it also sets defaults that "
                "the run has fixed. Leave it out, or start a new run and give it this run's settings."
            )
        if group == "callbacks" and option:  # these are added, and the run's own settings of them win
            defaults.insert(0, {group: None})
        else:
            _remove_section(config, group)
            defaults.append({group: None})
        kept.append(line)
    if not resuming:
        config = without_consent(config, lines)
    usual = read_yaml(CONF / "config.yaml")
    defaults += [each for each in usual["defaults"] if "override hydra/" in str(each)]
    lacking = {key: usual[key] for key in ("hydra", "callbacks", "plugins") if key not in config}
    with plain_errors([], Composer()):
        ConfigStore.instance().store(STORED, {"defaults": defaults} | _as_text(config) | lacking)
    return kept


def without_consent(config: dict[str, Any], lines: list[str]) -> dict[str, Any]:
    """`config` without W&B's entity, project and consent to upload, unless the overrides give them again."""
    logger, typed = config.get("logger"), typed_values(lines)
    if not isinstance(logger, dict) or "_target_" in logger:
        return config
    usual = {"entity": None, "project": None} | ({"mode": "auto"} if logger.get("mode") == "online" else {})
    reset = {key: value for key, value in usual.items() if logger.get(key) and f"logger.{key}" not in typed}
    if reset:
        overrides = shlex.join(f"logger.{key}={as_typed(logger[key], quoted=True)}" for key in reset)
        log.warning("These are not taken from a stored config. To use them, add: %s", printable(overrides))
    return config | {"logger": logger | reset}


def keeps_consent(run: RunFolder, lines: list[str]) -> bool:
    """Whether resuming continues the user's own run on its own data. A checkpoint refuses other data."""
    chooses_data = any(key.partition(".")[0] == "data" for key in typed_values(lines))
    return bool(own_identity(run)) and (run.checkpoint.exists() or not chooses_data)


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
    if isinstance(value, list | tuple):
        return [_as_text(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
