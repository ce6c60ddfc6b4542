"""`resume=RUN`: the run's stored config, with the overrides that leave it the same run."""

import logging
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from seq2lab.config.command_line import CommandLine
from seq2lab.config.hydra_errors import missing_setting, plain_errors
from seq2lab.config.job import Job
from seq2lab.config.new_run import with_defaults
from seq2lab.config.overrides import CLASS_GROUPS, flatten, parse, with_targets, with_value
from seq2lab.config.plugins import with_loaded_plugins
from seq2lab.config.trust import refuse_unnamed_code
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.runs.manifest import sweep_job

log = logging.getLogger(__name__)

# What a resumed run may change. A checkpoint also notices another corpus, or another size of step.
ADJUSTABLE = (
    *("trainer.", "optimizer.", "scheduler.", "callbacks.", "logger.", "data."),
    *("validation.samples", "validation.maps"),
)
_GROUPS = ("callbacks", *CLASS_GROUPS)


def resumed_job(path: Path, line: CommandLine) -> Job:
    folder = RunFolder(path.expanduser())
    if (folder.path / SWEEP_MANIFEST).is_file():
        raise UserError(f"{path} is a sweep. Repeat its command with hydra.sweep.dir, without resume.")
    config = folder.read_config()
    typed = {each.key_or_group: each.value() for each in line.overrides}
    if line.plugins or "plugins" in typed:
        config["plugins"] = line.plugins
    if "trainer.max_epochs" in typed and "trainer" in config:
        config = with_value(config, "trainer.max_steps", None)  # the stored one would overrule it
    overrides = parse(with_targets([str(each.input_line) for each in line.overrides]))
    for override in sorted(overrides, key=lambda each: each.key_or_group not in _GROUPS):
        key, value = override.key_or_group, override.value()
        if key == "hydra.run.dir" and Path(str(value)).resolve() != folder.path.resolve():
            raise UserError("A run resumes in its own folder. To keep that as it is, resume a copy of it.")
        # The command that began the run may be repeated with resume= added.
        if key in ("experiment", "init_from"):
            log.info("%s changes nothing: a resumed run keeps its own config.", override.input_line)
        elif key in _GROUPS:
            config = _with_option(config, override, typed.get(f"{key}._target_"), line)
        elif key not in ("resume", "plugins") and not key.startswith("hydra."):
            config = _with_setting(config, override, line)
    refuse_unnamed_code(config, folder.path, line.overrides, line)
    known = sweep_job(folder.path)
    name, group = (known.name, known.group) if known else (folder.path.resolve().name, None)
    config = with_defaults(with_loaded_plugins(config), line.composer)
    return Job(config, str(folder.path), name, group, resuming=True)


def _with_option(config: dict[str, Any], choice: Override, target: Any, line: CommandLine) -> dict[str, Any]:
    """Another logger, or further callbacks. What the run has already keeps its settings."""
    group = choice.key_or_group
    with plain_errors([choice]):
        option: Any = OmegaConf.to_container(line.composer.preview([str(choice.input_line)])[group])
    stored = config.get(group) or {}
    if group == "callbacks":
        return config | {group: option and option | stored}
    before = stored.get("_target_") or stored.get("name")
    if before == (target or option.get("_target_") or option.get("name") or stored.get("_target_")):
        return config
    if group != "logger":
        raise _is_kept(group, before, line)
    return config | {group: option}


def _with_setting(config: dict[str, Any], override: Override, line: CommandLine) -> dict[str, Any]:
    stored, key = dict(flatten(config)), override.key_or_group.replace("/", ".")
    key = f"{key}.name" if f"{key}.name" in stored else key
    may_change = key.startswith(ADJUSTABLE) and key not in ("optimizer.name", "scheduler.name")
    is_added = may_change and (override.is_add() or override.is_force_add())
    if not (is_added or any(f"{name}.".startswith(f"{key}.") for name in stored)):
        raise missing_setting(key, config)
    if override.is_sweep_override() or (override.value() != stored.get(key) and not may_change):
        raise _is_kept(key, stored.get(key), line)
    for name, value in flatten(
        {key: override.value()}
    ):  # as in Hydra, a mapping is merged into what is there
        config = with_value(config, name, value, remove=override.is_delete())
    return config


def _is_kept(key: str, value: Any, line: CommandLine) -> UserError:
    return UserError(
        f"A resumed run keeps its {key}, which is {value}. "
        f"Leave that out, or start a new run from its model with init_from={line.resume}"
    )
