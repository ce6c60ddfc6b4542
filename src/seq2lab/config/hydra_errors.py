"""Hydra's complaints about a command line, as short messages that suggest the right setting."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from seq2lab.config.files import CONF, SWEEPS, compose
from seq2lab.config.overrides import flatten, unknown_setting
from seq2lab.errors import UserError, suggest
from seq2lab.registry import registered

GROUPS = ["sweep", *sorted({path.parent.relative_to(CONF).as_posix() for path in CONF.glob("*/**/*.yaml")})]

# Hydra's launchers that are optional extras, and their packages.
_EXTRAS = {"joblib": "hydra-joblib-launcher", "submitit": "hydra-submitit-launcher"}


@contextmanager
def plain_errors(overrides: list[Override]) -> Iterator[None]:
    has_own_logger = any(each.key_or_group == "logger._target_" for each in overrides)
    for override in overrides:
        if not (has_own_logger and override.key_or_group == "logger.name"):  # an argument of its class
            _check_choice(override)
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        extra = option.partition("_")[0]
        if group == "hydra/launcher" and extra in _EXTRAS and extra not in str(error.options):
            raise UserError(
                f"hydra/launcher={option} needs the {extra} extra. Install it: pip install {_EXTRAS[extra]}"
            ) from None
        if not error.options:
            raise UserError(str(error).splitlines()[0]) from None
        own = " If a Python file defines it, add plugins=[FILE.py]." * group.startswith("model/")
        raise UserError(f"{group} has no option {option!r}. {suggest(option, error.options)}{own}") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise _unknown(unknown[1], overrides) from None
        if swept := re.match(r"Ambiguous value for argument '(.*)'", str(error)):
            raise UserError(
                f"{swept[1]} has several values. Add -m to run each, or write a list as [a,b]."
            ) from None
        lines = str(error).splitlines()
        raise UserError(
            " ".join(map(str.strip, lines if isinstance(error, YAMLError) else lines[:2]))
        ) from None


def _check_choice(override: Override) -> None:
    key, value = override.key_or_group, override.value()
    if key == "callbacks" and (value is None or isinstance(value, list)):
        return
    if key in GROUPS and not override.is_delete() and isinstance(value, bool | int | float | None):
        options = [path.stem for path in (SWEEPS if key == "sweep" else CONF / key).glob("*.yaml")]
        raise UserError(f"{override.input_line} names no option. {suggest(value, options)}")
    if key in GROUPS and key != "experiment" and isinstance(value, list):  # Hydra would merge the options
        raise UserError(f"{key} takes one option. To run each, write -m {key}={','.join(map(str, value))}")
    # A name alone would keep the settings of the option that it replaces.
    if key.endswith(".name") and (group := key.removesuffix(".name").replace(".", "/")) in GROUPS:
        raise UserError(
            f"{key} cannot be set by itself. Choose it with {group}={override.get_value_element_as_str()}."
        )


def _unknown(key: str, overrides: list[Override]) -> UserError:
    if "/" in key or key.replace(".", "/") in GROUPS:
        return UserError(f"There is no config group {key}. {suggest(key, GROUPS)}")
    chosen = [
        f"{each.key_or_group}={each.value()}"
        for each in overrides
        if each.key_or_group in GROUPS and _is_option(each.key_or_group, str(each.value()))
    ]
    # A value that is part of an option's name, as an encoder's cell is.
    group = key.rpartition(".")[0].replace(".", "/")
    values = tuple(str(each.value()) for each in overrides if each.key_or_group == key and each.value())
    options = sorted(path.stem for path in (CONF / group).glob("*.yaml") if path.stem.endswith(values))
    if group in GROUPS and options:
        choices = " or ".join(f"{group}={option}" for option in options)
        return UserError(f"There is no setting {key}. Choose it with {choices}.")
    return missing_setting(key, compose(chosen))


def missing_setting(key: str, config: dict[str, Any]) -> UserError:
    """The error for a typed key that `config` lacks. It may be a setting of an option that was not chosen."""
    known = dict(flatten(config))
    for path in sorted(CONF.glob("*/**/*.yaml")):
        group, option = path.parent.relative_to(CONF).as_posix(), OmegaConf.load(path)
        section = group.replace("/", ".")
        is_global = OmegaConf.select(option, section, default=None) is not None
        keys = dict(flatten(cast(Any, OmegaConf.to_container(option)), "" if is_global else f"{section}."))
        if key in keys and (key.startswith(f"{section}.") or group == "scheduler"):
            chosen = None if key in known else known.get(f"{section}.name")
            subject = f"{group}={chosen}" if chosen else "This config"
            return UserError(f"{subject} cannot use {key}. It goes with {group}={path.stem}.")
    if key.startswith("callbacks."):
        name = ".".join(key.split(".")[:2])
        return UserError(
            f"There is no setting {key}. Add it with a plus, and name its class with +{name}._target_=..."
        )
    error = unknown_setting(key, [*known, *GROUPS])
    if key.startswith(("optimizer.", "scheduler.")):
        return UserError(f"{error} To pass it to torch, write +{key}=...")
    return error


def _is_option(group: str, name: str) -> bool:
    return any((CONF / group).glob(f"{name}.yaml")) or (
        group.startswith("model/") and name in registered(group.removeprefix("model/"))
    )
