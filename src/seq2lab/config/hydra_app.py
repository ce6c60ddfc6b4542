"""Running Hydra's app, and leaving the process as it was."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra._internal.hydra import Hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.types import RunMode
from omegaconf import DictConfig

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import CONF, packages_found
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.job import Job, resolved, typed_record
from seq2lab.config.overrides import label, parse
from seq2lab.core.plugins import load_plugins
from seq2lab.errors import UserError, is_pruned
from seq2lab.runs.folder import RunFolder

log = logging.getLogger(__name__)

# Lightning's further processes would each repeat the whole multirun.
_WHY_ALONE = (
    "Under a sweeper or launcher plugin, or with Hydra's callbacks, a job has one process. "
    "Leave trainer.devices and trainer.num_nodes at 1, or use -m without those."
)


@contextmanager
def process_restored() -> Iterator[None]:
    """Hydra's state is global, and the caller may be a Hydra app or a notebook that has its own."""
    plugins = Plugins.instance()  # first, because plugins store their configs only once
    argv, environment, state = sys.argv, dict(os.environ), Singleton.get_state()
    state["instances"][Plugins] = plugins
    GlobalHydra.instance().clear()
    HydraConfig.instance().cfg = None
    try:
        yield
    finally:
        sys.argv = argv
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        Singleton.set_state(state)


def run_hydra(line: CommandLine, train: Callable[[Job], float | None]) -> None:
    """For a single run, for --help and its like, and for a multirun under a sweeper or launcher plugin.

    What `train` returns goes to a sweeper that optimises.
    """
    argv = sys.argv
    failures: list[Exception] = []

    @hydra.main(str(CONF), line.composer.config_name, version_base="1.3")
    def app(composed: DictConfig) -> float | None:
        sys.argv = argv  # Lightning starts further processes by repeating it
        context = HydraConfig.get()
        try:
            load_plugins(line.plugins)  # a launcher may run this in another process
            return train(_job(composed, line))
        except Exception as error:
            if context.mode == RunMode.MULTIRUN:  # the sweeper decides whether the study goes on
                log.error("Job %s failed: %s", context.job.num, error)
                raise
            if not (isinstance(error, UserError | OSError) or is_pruned(error)):
                raise
            failures.append(error)  # kept from Hydra, which would add a line of its own
            return None
        finally:
            RunFolder(Path(context.runtime.output_dir)).remove_if_empty()

    # Hydra composes the whole config once more, only to see whether a file sets hydra.mode.
    in_conf = any(b"MULTIRUN" in path.read_bytes() for path in CONF.rglob("*.yaml"))
    may_set_mode = line.sweep or line.composer.search_path or in_conf
    mode = nullcontext() if may_set_mode else patch.object(Hydra, "get_mode", return_value=None)
    with plain_errors(line.overrides, line.composer), packages_found(), mode:
        sys.argv = [argv[0], *line.composer.complete(line.overrides), *line.flags]
        os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints an error in its own way, and exits
        app()
    if failures:
        raise failures[-1]


def _job(composed: DictConfig, line: CommandLine) -> Job:
    context = HydraConfig.get()
    path, lines = Path(context.runtime.output_dir), list(context.overrides.task)
    shown = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    if context.mode != RunMode.MULTIRUN:
        typed = typed_record(line.overrides, context, line)
        return Job(resolved(composed, context, line, path), shown, path.resolve().name, typed=typed)
    given = parse(line.composer.complete(line.overrides))
    fixed = {each.key_or_group for each in given if not each.is_sweep_override()}
    name = " ".join(label(each) for each in parse(lines) if each.key_or_group not in fixed)
    config = resolved(line.composer.compose(lines), context, line, path)  # a swept choice may bring others
    group, typed = Path(context.sweep.dir).resolve().name, typed_record(lines, context, line)
    return Job(config, shown, name or f"job {context.job.num}", group, typed, why_alone=_WHY_ALONE)
