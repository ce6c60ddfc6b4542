"""Hydra's complaints about a command line, as short messages that suggest the right setting."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from seq2lab.errors import UserError, suggest
from seq2lab.training.config_files import CONF, compose
from seq2lab.training.overrides import flatten, unknown_setting


@contextmanager
def plain_errors(overrides: list[Override]) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        if not error.options:
            raise UserError(str(error).splitlines()[0]) from None
        raise UserError(f"{group} has no option {option!r}. {suggest(option, error.options)}") from None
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


def _unknown(key: str, overrides: list[Override]) -> UserError:
    groups = ["sweep", *{path.parent.relative_to(CONF).as_posix() for path in CONF.glob("*/**/*.yaml")}]
    if "/" in key or key.replace(".", "/") in groups:
        return UserError(f"There is no config group {key}. {suggest(key, groups)}")
    chosen = [
        f"{each.key_or_group}={each.value()}"
        for each in overrides
        if each.key_or_group in groups and any((CONF / each.key_or_group).glob(f"{each.value()}.yaml"))
    ]
    known = [name for name, _ in flatten(compose(chosen))]
    for path in CONF.glob("*/**/*.yaml"):  # a setting of an option that was not chosen
        group = path.parent.relative_to(CONF).as_posix()
        option, section = OmegaConf.load(path), group.replace("/", ".")
        if key.startswith(f"{section}.") and key not in known:
            names = OmegaConf.select(option, section, default=option)
            if key.removeprefix(f"{section}.") in names:
                return UserError(
                    f"{key} is not a setting of the chosen {group}. It goes with {group}={path.stem}."
                )
    return unknown_setting(key, known + groups)
