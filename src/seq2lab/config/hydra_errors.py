"""Hydra's complaints about a command line, as short messages that suggest the right setting."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from seq2lab.config.files import CONF, GROUPS, Composer, as_plain, option_settings
from seq2lab.config.overrides import choices, parse, typed_values
from seq2lab.data.mixture import refuse_misplaced
from seq2lab.errors import UserError, closest, suggest
from seq2lab.runs.dotted import flatten

_ALIASES = {
    "learning_rate": "lr",
    "epochs": "max_epochs",
    "steps": "max_steps",
    "gpus": "devices",
    "beam": "beam_size",
}


@contextmanager
def plain_errors(lines: list[str], composer: Composer) -> Iterator[None]:
    """For a block in which `composer` composes these overrides."""
    has_own_logger = "logger._target_" in typed_values(lines)
    for override in parse(lines):
        if not (has_own_logger and override.key_or_group == "logger.name"):  # an argument of its class
            _check_choice(override, composer)
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        extra = option.partition("_")[0]
        if group == "hydra/launcher" and extra in ("joblib", "submitit") and extra not in str(error.options):
            remedy = f"Install it: pip install hydra-{extra}-launcher"
            raise UserError(f"hydra/launcher={option} needs the {extra} extra. {remedy}") from None
        if not error.options:
            raise UserError(str(error).splitlines()[0]) from None
        own = " If a Python file defines it, add plugins=[FILE.py]." * group.startswith("model/")
        raise UserError(f"{group} has no option {option!r}. {suggest(option, error.options)}{own}") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if unknown := re.match(r"Could not override '([^']+)'", str(error)):
            raise _unknown(unknown[1], lines, composer) from None
        if swept := re.match(r"Ambiguous value for argument '(.*)'", str(error)):
            remedy = "Add -m to run each, or write a list as [a,b]."
            raise UserError(f"{swept[1]} has several values. {remedy}") from None
        said = [line.strip() for line in str(error).splitlines()]
        raise UserError(" ".join(said if isinstance(error, YAMLError) else said[:2])) from None


def _check_choice(override: Override, composer: Composer) -> None:
    key, value = override.key_or_group, override.value()
    if key == "callbacks" and (value is None or isinstance(value, list)):
        return
    if key in GROUPS and not override.is_delete() and isinstance(value, bool | int | float | None):
        raise UserError(f"{override.input_line} names no option. {suggest(value, composer.options(key))}")
    if key in GROUPS and key != "experiment" and isinstance(value, list):  # Hydra would merge the options
        raise UserError(f"{key} takes one option. To run each, write -m {key}={','.join(map(str, value))}")
    # A name alone would keep the settings of the option that it replaces.
    if key.endswith(".name") and (group := key.removesuffix(".name").replace(".", "/")) in GROUPS:
        option = override.get_value_element_as_str()
        raise UserError(f"{key} cannot be set by itself. Choose it with {group}={option}.")


def _unknown(key: str, lines: list[str], composer: Composer) -> UserError:
    """The error for a typed key that the config lacks. It may belong to an option that was not chosen."""
    if "/" in key or key.replace(".", "/") in GROUPS:
        return UserError(f"There is no config group {key}. {suggest(key, GROUPS)}")
    # The value may be part of an option's name, as an encoder's cell is.
    group, value = key.rpartition(".")[0].replace(".", "/"), typed_values(lines).get(key)
    options = composer.options(group) if group in GROUPS and value else []
    if named := [f"{group}={option}" for option in options if option.endswith(str(value))]:
        return UserError(f"There is no setting {key}. Choose it with {' or '.join(named)}.")

    known = flatten(as_plain(composer.compose(choices(composer.complete(lines), GROUPS)), resolve=False))
    refuse_misplaced(
        str(known.get("data.name")), {key.removeprefix("data."): None} if group == "data" else {}
    )
    for path in sorted(CONF.glob("*/**/*.yaml")):
        group = path.parent.relative_to(CONF).as_posix()
        section = group.replace("/", ".")
        is_own = key.startswith(f"{section}.") or group == "scheduler"  # which has keys in `optimizer` too
        if is_own and key in option_settings(group, path.stem):
            subject = f"{group}={chosen}" if (chosen := known.get(f"{section}.name")) else "This config"
            return UserError(f"{subject} cannot use {key}. It goes with {group}={path.stem}.")
    if key.startswith("callbacks."):
        target = f"+callbacks.{key.split('.')[1]}._target_=..."
        return UserError(f"There is no setting {key}. Add it with a plus, and name its class with {target}")
    error = unknown_setting(key, [*known, *GROUPS])
    if key.startswith("trainer."):
        return UserError(f"{error} A flag of Lightning's Trainer needs a plus: +{key}=...")
    if key.startswith(("optimizer.", "scheduler.")):
        return UserError(f"{error} To pass it to torch, write +{key}=...")
    return error


def unknown_setting(key: str, known: list[str]) -> UserError:
    """Users often leave out the section, as in `lr` or `max_epoch`, so the last part is matched too."""
    deepest_first = sorted(known, key=lambda name: -name.count("."))
    by_last_part = {re.split(r"[./]", name)[-1]: name for name in deepest_first}
    last, meant = key.rpartition(".")[2], closest(key, known)
    if last in by_last_part or "." not in key or not meant:
        meant = by_last_part.get(closest(_ALIASES.get(last, last), by_last_part) or "")
    hint = f"Did you mean {meant}?" if meant else "`seq2lab train --help` lists them."
    return UserError(f"There is no setting {key}. {hint}")
