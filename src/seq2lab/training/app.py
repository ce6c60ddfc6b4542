"""The Hydra app behind `python train.py` and `seq2lab train`."""

import logging
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from seq2lab.errors import UserError, suggest
from seq2lab.training.job import Job
from seq2lab.training.overrides import flatten, parse, quote, unknown_setting

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds these folders inside the package; a checkout, at its top.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]
CONF, SWEEPS = _HOME / "conf", _HOME / "sweeps"

_FLAGS_WITH_VALUE = {"--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"} | {
    flag for kind in ("path", "name", "dir") for flag in (f"--config-{kind}", f"-c{kind[0]}")
}


def run(arguments: list[str]) -> None:
    flags, settings = _separate(arguments)
    settings = [quote(setting) for setting in settings]
    overrides = parse(settings)
    resume = [
        each.value() for each in overrides if each.key_or_group == "resume" and each.value() is not None
    ]
    if resume and not flags:
        from seq2lab.training.earlier_runs import resumed_job
        from seq2lab.training.run import run_job

        run_job(resumed_job(Path(str(resume[-1])), overrides))
        return
    register()
    failures: list[UserError] = []

    def task(composed: DictConfig) -> float | None:
        try:
            return _task(composed)
        except UserError as error:  # kept from Hydra, which would add a line of its own
            if HydraConfig.get().mode != RunMode.MULTIRUN:
                failures.append(error)
            else:
                log.error("Job %s failed: %s", HydraConfig.get().job.num, error)
                failures.append(UserError(f"{len(failures) + 1} of the jobs failed. Their messages are above."))
            return None

    with _plain_errors(overrides), _command_line([*settings, *flags]):
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    if failures:
        raise failures[-1]


def register() -> None:
    """Give Hydra the `sweep` group, whose folder lies outside conf/, and the name of a new run's folder."""
    for path in SWEEPS.glob("*.yaml"):
        ConfigStore.instance().store(path.stem, OmegaConf.load(path), group="sweep", package="_global_")
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    OmegaConf.register_new_resolver("run_name", lambda: name, replace=True)


def _task(composed: DictConfig) -> float:
    # Imported here because Lightning takes seconds, which --help and a mistyped override need not wait for.
    from seq2lab.training.folder import RunFolder
    from seq2lab.training.run import run_job

    context = HydraConfig.get()
    path = Path(context.runtime.output_dir)
    try:
        job = _job(
            composed, context, path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        )
        return float(run_job(job)["valid"]["bleu"])
    finally:
        RunFolder(path).remove_if_empty()


def _job(composed: DictConfig, context: Any, path: Path) -> Job:
    from seq2lab.training.earlier_runs import with_earlier_model

    config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
    overrides = parse(list(context.overrides.task))
    if config.get("resume"):
        raise UserError(
            "resume= takes one run, and no Hydra flag such as -m. Give it alone on the command line."
        )
    if config.get("init_from"):
        config = with_earlier_model(config, overrides)
    if context.mode != RunMode.MULTIRUN:
        return Job(config, str(path), path.resolve().name)
    name = _swept(context, overrides) or f"job {context.job.num}"
    log.info("\nJob %s: %s", context.job.num, name)
    return Job(config, str(path), name, group=Path(context.sweep.dir).resolve().name)


def _swept(context: Any, overrides: list[Override]) -> str:
    """This job's values on the axes of its multirun, such as "attention=dot seed=2"."""
    whole = OmegaConf.load(Path(context.sweep.dir) / "multirun.yaml").hydra
    axes = [f"{key}={values}" for key, values in (whole.sweeper.get("params") or {}).items()]
    swept = {each.key_or_group: each.is_sweep_override() for each in parse([*axes, *whole.overrides.task])}
    return " ".join(
        f"{each.key_or_group.removeprefix('model/').removeprefix('model.')}={each.value()}"
        for each in overrides
        if swept.get(each.key_or_group)
    )


def _separate(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra's flags and the overrides, which it cannot take mixed."""
    flags: list[str] = []
    settings: list[str] = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        (flags if argument.startswith("-") or before in _FLAGS_WITH_VALUE else settings).append(argument)
    return flags, settings


@contextmanager
def _command_line(arguments: list[str]) -> Iterator[None]:
    """Hydra reads sys.argv, and prints errors in its own way unless told to raise them."""
    before = sys.argv
    sys.argv = [before[0], *arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        yield
    finally:
        sys.argv = before


@contextmanager
def _plain_errors(overrides: list[Override]) -> Iterator[None]:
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
        raise UserError(" ".join(line.strip() for line in str(error).splitlines()[:3])) from None


def _unknown(key: str, overrides: list[Override]) -> UserError:
    groups = ["sweep", *{path.parent.relative_to(CONF).as_posix() for path in CONF.glob("*/**/*.yaml")}]
    if "/" in key or key.replace(".", "/") in groups:
        return UserError(f"There is no config group {key}. {suggest(key, groups)}")
    chosen = [
        f"{each.key_or_group}={each.value()}"
        for each in overrides
        if each.key_or_group in groups and any((CONF / each.key_or_group).glob(f"{each.value()}.yaml"))
    ]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = cast(dict[str, Any], OmegaConf.to_container(hydra.compose("config", chosen)))
    known = [name for name, _ in flatten(config)]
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
