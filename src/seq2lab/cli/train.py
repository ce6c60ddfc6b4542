"""The Hydra app behind `python train.py` and `seq2lab train`."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.types import RunMode
from omegaconf import DictConfig

from seq2lab.config.earlier_runs import resolved, resumed_job
from seq2lab.config.files import CONF, register, with_own_attention
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.job import Job
from seq2lab.config.overrides import parse, quote
from seq2lab.config.plugins import load_named_plugins
from seq2lab.config.stored_config import on_stored_config
from seq2lab.errors import UserError
from seq2lab.plugins import load_plugins
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder
from seq2lab.sweeps.file import chosen_sweep
from seq2lab.sweeps.grid import label
from seq2lab.sweeps.plan import make_plan

log = logging.getLogger(__name__)

_FLAGS_WITH_VALUE = {"--cfg", "-c", "--package", "-p", "--info", "-i", "--experimental-rerun"} | {
    flag for kind in ("path", "name", "dir") for flag in (f"--config-{kind}", f"-c{kind[0]}")
}


def run(arguments: list[str]) -> None:
    # Read when torch is imported. Its advice on DDP and sockets is about choices that are not the user's.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    flags, settings = _separate(arguments)
    overrides = parse([quote(setting) for setting in settings])
    resume = [
        each.value() for each in overrides if each.key_or_group == "resume" and each.value() is not None
    ]
    # `run` and `conduct` are imported late: they take seconds, which --help and a typo need not wait for.
    if resume and (Path(str(resume[-1])) / SWEEP_MANIFEST).is_file():
        raise UserError(f"{resume[-1]} is a sweep. Repeat its command with hydra.sweep.dir, without resume.")
    if resume and not flags:
        from seq2lab.training.train import train

        train(resumed_job(Path(str(resume[-1])), overrides))
        return
    register(arguments)
    further, overrides = on_stored_config(get_args_parser().parse_args(flags), overrides)
    flags += further
    options = get_args_parser().parse_args(flags)
    plugins = load_named_plugins(chosen_sweep(overrides)[1], options.config_dir)
    if _is_sweep(options, overrides) and (plan := make_plan(options, overrides)):
        from seq2lab.sweeps.conduct import conduct

        conduct(plan, arguments)
    else:
        _leave_to_hydra(chosen_sweep(overrides)[1], flags, plugins)


def _is_sweep(options: argparse.Namespace, overrides: list[Override]) -> bool:
    if options.help or options.hydra_help or options.cfg or options.info or options.shell_completion:
        return False
    given = {each.key_or_group: each.value() for each in overrides if not each.is_delete()}
    if not (options.multirun or "sweep" in given or given.get("hydra.mode") == "MULTIRUN"):
        return False
    if "hydra.run.dir" in given and "hydra.sweep.dir" not in given:
        log.warning("hydra.run.dir is for a single run. Name a sweep's folder with hydra.sweep.dir.")
    return True


def _leave_to_hydra(overrides: list[Override], further: list[str], plugins: list[str]) -> None:
    """A single run, --help and its like, or a multirun under a plugin such as an optimising sweeper."""
    arguments = [*with_own_attention([str(each.input_line) for each in overrides]), *further]
    fixed = {each.key_or_group for each in overrides if not each.is_sweep_override()}
    failures: list[Exception] = []

    typed = sys.argv

    def task(composed: DictConfig) -> float | None:
        sys.argv = typed  # Lightning starts further processes by repeating it
        try:
            load_plugins(plugins)  # a launcher may run this in another process
            return _task(composed, fixed)
        except (UserError, OSError) as error:  # kept from Hydra, which would add a line of its own
            if HydraConfig.get().mode != RunMode.MULTIRUN:
                failures.append(error)
            else:
                log.error("Job %s failed: %s", HydraConfig.get().job.num, error)
                failures.append(
                    UserError(f"{len(failures) + 1} of the jobs failed. Their messages are above.")
                )
            return None

    with plain_errors(overrides), _command_line(arguments):
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    if failures:
        raise failures[-1]


def _task(composed: DictConfig, fixed: set[str]) -> float | None:
    """Returns the best validation score, for a sweeper. The keys in `fixed` are not swept."""
    from seq2lab.runs.result import objective
    from seq2lab.training.train import train

    context = HydraConfig.get()
    path = Path(context.runtime.output_dir)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    group = Path(context.sweep.dir).resolve().name if context.mode == RunMode.MULTIRUN else None
    try:
        config = resolved(composed, context, lambda lines: hydra.compose(context.job.config_name, lines))
        swept = [each for each in parse(list(context.overrides.task)) if each.key_or_group not in fixed]
        name = (" ".join(map(label, swept)) or f"job {context.job.num}") if group else path.resolve().name
        result = train(Job(config, str(shown), name, group))
        return objective(result) if result else None
    finally:
        RunFolder(path).remove_if_empty()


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
