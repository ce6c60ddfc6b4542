"""The Hydra app behind `python train.py` and `seq2lab train`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from seq2lab.errors import UserError
from seq2lab.training import slurm
from seq2lab.training.config_files import CONF, register
from seq2lab.training.hydra_errors import plain_errors
from seq2lab.training.job import Job
from seq2lab.training.launch import folders_for_hydra
from seq2lab.training.overrides import flatten, parse, quote

log = logging.getLogger(__name__)

_FLAGS_WITH_VALUE = {"--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"} | {
    flag for kind in ("path", "name", "dir") for flag in (f"--config-{kind}", f"-c{kind[0]}")
}


def run(arguments: list[str]) -> None:
    # Read when torch is imported. Its advice on DDP and sockets is about choices that are not the user's.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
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
    register(arguments)
    _check_folders(overrides, multirun=bool({"-m", "--multirun"} & set(flags)))
    failures: list[Exception] = []

    def task(composed: DictConfig) -> float | None:
        try:
            return _task(composed)
        except (UserError, OSError) as error:  # kept from Hydra, which would add a line of its own
            if HydraConfig.get().mode != RunMode.MULTIRUN:
                failures.append(error)
            else:
                log.error("Job %s failed: %s", HydraConfig.get().job.num, error)
                failures.append(
                    UserError(f"{len(failures) + 1} of the jobs failed. Their messages are above.")
                )
            return None

    with folders_for_hydra() as own, plain_errors(overrides), _command_line([*settings, *own, *flags]):
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    if failures:
        raise failures[-1]


def _check_folders(overrides: list[Override], multirun: bool) -> None:
    """Hydra writes into a multirun's folder before any job can refuse it."""
    given = {each.key_or_group: str(each.value()) for each in overrides}
    if not (multirun or "sweep" in given):
        return
    if "hydra.sweep.dir" not in given:
        if "hydra.run.dir" in given:
            log.warning("hydra.run.dir is for a single run. Name a multirun's folder with hydra.sweep.dir.")
        return
    jobs = [path.parent for path in Path(given["hydra.sweep.dir"]).glob("[0-9]*/config.yaml")]
    if jobs and not any(map(slurm.began_before_requeue, jobs)):
        raise UserError(
            f"{given['hydra.sweep.dir']} already holds a multirun. Choose another hydra.sweep.dir, "
            "or continue one of its jobs with resume=."
        )


def _task(composed: DictConfig) -> float | None:
    # Imported here because Lightning takes seconds, which --help and a mistyped override need not wait for.
    from seq2lab.training.folder import RunFolder
    from seq2lab.training.run import run_job

    context = HydraConfig.get()
    path = Path(context.runtime.output_dir)
    try:
        job = _job(
            composed, context, path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        )
        result = run_job(job)
        return float(result["valid"]["bleu"]) if result else None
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
        typed = [each.key_or_group.replace("/", ".") for each in overrides]
        config = with_earlier_model(config, [*typed, *_set_by_experiment(config, context, overrides)])
    if context.mode != RunMode.MULTIRUN:
        return Job(config, str(path), path.resolve().name)
    name = _swept(context, overrides) or f"job {context.job.num}"
    log.info("\nJob %s: %s", context.job.num, name)
    return Job(config, str(path), name, group=Path(context.sweep.dir).resolve().name)


def _set_by_experiment(config: dict[str, Any], context: Any, overrides: list[Override]) -> list[str]:
    """The keys of the network that would have other values without `experiment=`."""
    if not any(each.key_or_group == "experiment" for each in overrides):
        return []
    from seq2lab.models.build import NETWORK_SETTINGS

    usual = hydra.compose(context.job.config_name, [f"data={context.runtime.choices['data']}"]).model
    before = dict(flatten(cast(dict[str, Any], OmegaConf.to_container(usual, resolve=True)), "model."))
    network = {name: config["model"][name] for name in NETWORK_SETTINGS}
    return [key for key, value in flatten(network, "model.") if before.get(key, value) != value]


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
        if before in ("--config-path", "-cp"):  # Hydra would look for a relative one inside this package
            argument = str(Path(argument).absolute())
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
