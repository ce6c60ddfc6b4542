"""A sweep's jobs, all composed before any starts.

Hydra's own sweeper would number the folders by position, which an added seed changes, and knows neither named
variants nor finished jobs.
"""

import argparse
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.utils import JobRuntime, setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from seq2lab.config.earlier_runs import resolved
from seq2lab.config.files import CONF, with_own_attention
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.job import Job
from seq2lab.config.overrides import parse
from seq2lab.errors import UserError
from seq2lab.runs.migrations import with_earlier_rules
from seq2lab.sweeps.file import chosen_sweep
from seq2lab.sweeps.grid import points

log = logging.getLogger(__name__)

LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")
_OWN_KEYS = ("grid", "variants")  # of a sweep file; the rest of it is settings


@dataclass(frozen=True)
class Plan:
    name: str
    folder: Path
    jobs: list[Job]  # each with the folder, within the sweep's, that Hydra would give it
    launcher: str
    options: dict[str, Any]  # the launcher's
    environment: dict[str, str]
    chosen: list[set[str]]  # for each job, the keys that its overrides set

    def under_earlier_rules(self) -> "Plan":
        log.info("This sweep began under an earlier release, and keeps its rules of splitting and scoring.")
        jobs = zip(self.jobs, self.chosen, strict=True)
        return replace(
            self, jobs=[replace(job, config=with_earlier_rules(job.config, own)) for job, own in jobs]
        )


def make_plan(flags: argparse.Namespace, overrides: list[Override]) -> Plan | None:
    """None where the user has chosen another sweeper or launcher of Hydra's, or its callbacks."""
    loader, config_name = _loader(flags), flags.config_name or "config"
    name, overrides = chosen_sweep(overrides)

    def compose(lines: list[str]) -> DictConfig:
        return loader.load_configuration(config_name, with_own_attention(lines), RunMode.RUN)

    # Other overrides may suit only the jobs, as a setting of a decoder that the sweep chooses does.
    frame = [each for each in overrides if each.is_hydra_override() or _chooses_a_file(each)]
    with plain_errors(overrides):
        whole = loader.load_configuration(
            config_name, [str(each.input_line) for each in frame], RunMode.MULTIRUN
        )
    grid, variants = (_plain(whole.get(key)) or {} for key in _OWN_KEYS)
    launcher, sweeper = (whole.hydra.runtime.choices[f"hydra/{part}"] for part in ("launcher", "sweeper"))
    if launcher not in LAUNCHERS or sweeper != "basic" or whole.hydra.callbacks:
        if grid or variants:
            raise UserError(
                f"sweep={name} runs with Hydra's basic sweeper, no callbacks, and one of the launchers "
                f"{', '.join(LAUNCHERS)}. For anything else, give the grid with -m."
            )
        return None

    if isinstance(grid, dict):
        grid = (_plain(whole.hydra.sweeper.params) or {}) | grid
    for_hydra = [str(each.input_line) for each in overrides if each.is_hydra_override()]
    typed = [each for each in overrides if not each.is_hydra_override()]
    jobs, chosen, first = [], [], None
    for number, point in enumerate(points(grid, variants, typed, loader)):
        try:
            with plain_errors(parse(point.overrides)):
                composed = compose([*for_hydra, *point.overrides])
                config, context = _settled(composed, number, compose)
        except UserError as error:
            raise UserError(f"For {point.variant}: {error}") from None
        first = first or context
        job = Job(config, context["subdir"], "", group=Path(first["dir"]).resolve().name, continues=True)
        jobs.append(job.of_variant(point.variant))
        chosen.append({each.key_or_group for each in parse(point.overrides)})
    assert first
    return Plan(name, Path(first["dir"]), jobs, launcher, first["launcher"], first["environment"], chosen)


def _loader(flags: argparse.Namespace) -> ConfigLoader:
    """As `hydra.main` makes it. Hydra's public way to compose knows no --config-dir."""
    version.setbase("1.3")
    setup_globals()
    JobRuntime().set("name", "seq2lab")
    path = create_config_search_path(flags.config_path or str(CONF))
    if flags.config_dir:
        if not Path(flags.config_dir).is_dir():
            raise UserError(f"There is no folder {flags.config_dir}. Check --config-dir.")
        extra = f"file://{Path(flags.config_dir).absolute()}"
        path.prepend("command-line", extra, SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(path)


def _chooses_a_file(override: Override) -> bool:
    return override.key_or_group in ("sweep", "experiment") and not override.is_sweep_override()


def _settled(composed: DictConfig, number: int, compose: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """A job's config, and what Hydra's part of it says about the sweep, with all interpolations resolved."""
    hydra = composed.hydra
    with open_dict(hydra.job):
        hydra.job.num, hydra.job.id = number, str(number)
    HydraConfig.instance().set_config(composed)  # for ${hydra:...}
    try:
        context = {
            "dir": str(hydra.sweep.dir),
            "subdir": str(hydra.sweep.subdir),
            "launcher": OmegaConf.to_container(hydra.launcher, resolve=True),
            "environment": OmegaConf.to_container(hydra.job.env_set, resolve=True),
        }
        settings = OmegaConf.masked_copy(
            composed, [cast(str, key) for key in composed if key not in ("hydra", *_OWN_KEYS)]
        )
        return resolved(settings, hydra, compose), context
    finally:
        HydraConfig.instance().cfg = None


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
