"""A sweep's jobs, all composed before any starts.

Hydra's own sweeper would number the folders by position, which an added seed changes, and knows neither named
variants nor finished jobs.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import as_plain, option_settings
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.job import resolved, typed_record
from seq2lab.config.overrides import as_lines, choices, parse, typed_values
from seq2lab.errors import UserError
from seq2lab.runs.dotted import flatten
from seq2lab.runs.manifest import release_of_rules
from seq2lab.runs.migrations import with_earlier_rules
from seq2lab.runs.trust import TRUST, checkpoints_need_trust
from seq2lab.sweeps.grid import Point, points
from seq2lab.sweeps.job_command import SweepJob

log = logging.getLogger(__name__)

LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")


@dataclass(frozen=True)
class SweepPlan:
    """What a sweep's command asks for."""

    name: str
    folder: Path
    jobs: list[SweepJob]
    launcher: str
    options: dict[str, Any]  # the launcher's
    command: str  # that continues the sweep
    is_trusted: bool  # the user vouches for the folder


def plan_sweep(line: CommandLine) -> SweepPlan | None:
    """None unless this is a sweep, or if it has another sweeper or launcher of Hydra's, or its callbacks."""
    if not line.sweep:
        return None
    for_hydra = as_lines([each for each in parse(line.overrides) if each.is_hydra_override()])
    typed = [each for each in line.overrides if each not in for_hydra]
    # The other overrides may suit only the jobs, as a setting of a decoder that the sweep chooses does.
    with plain_errors(line.overrides, line.composer):
        whole = line.composer.compose([*for_hydra, *choices(typed, ("experiment", "sweep"))])
    grid, variants = (_plain(whole.get(key)) or {} for key in ("grid", "variants"))
    launcher, sweeper = (whole.hydra.runtime.choices[f"hydra/{part}"] for part in ("launcher", "sweeper"))
    if launcher not in LAUNCHERS or sweeper != "basic" or whole.hydra.callbacks:
        if grid or variants:
            raise UserError(
                f"sweep={line.sweep} runs with Hydra's basic sweeper, no callbacks, and one of the launchers "
                f"{', '.join(LAUNCHERS)}. For anything else, give the grid with -m."
            )
        return None
    _refuse_unused(whole.hydra, launcher, line)
    keys = typed_values(for_hydra)
    if "hydra.run.dir" in keys and "hydra.sweep.dir" not in keys:
        log.warning("hydra.run.dir is for a single run. Name a sweep's folder with hydra.sweep.dir.")
    if isinstance(grid, dict):
        grid = (_plain(whole.hydra.sweeper.params) or {}) | grid

    jobs, configs, grid_points = [], [], points(grid, variants, typed, line.composer.options)
    for number, point in enumerate(grid_points):
        try:
            with plain_errors(point.overrides, line.composer):
                composed = line.composer.compose([*for_hydra, *point.overrides])
                configs.append(composed)
                jobs.append(_job(composed, number, point, line))
                if number == 0:  # the folder's name may refer to a setting
                    folder = Path(composed.hydra.sweep.dir)
                    options: Any = OmegaConf.to_container(composed.hydra.launcher, resolve=True)
        except UserError as error:
            raise UserError(f"For {point.variant}: {error}") from None
    if release := release_of_rules(folder):
        log.info("This sweep began under an earlier release, %s, and keeps its rules.", release)
        for job, composed, point in zip(jobs, configs, grid_points, strict=True):
            chosen = typed_values(point.overrides)
            if release == "0.3.0":
                _restore_earlier_transformer(composed, chosen)
            HydraConfig.instance().set_config(composed)
            config = resolved(composed, composed.hydra, line, None)
            job.config.update(with_earlier_rules(config, chosen, release))
    command = line.command(f"hydra.sweep.dir={folder}", *[TRUST] * checkpoints_need_trust())
    return SweepPlan(line.sweep, folder, jobs, launcher, options, command, line.trusts)


def _refuse_unused(hydra: DictConfig, launcher: str, line: CommandLine) -> None:
    """The sweep starts its jobs itself, so most settings of Hydra's sweeper and of joblib do nothing."""
    unused = ["hydra.sweeper.max_batch_size"] * bool(hydra.sweeper.max_batch_size)
    if launcher == "joblib":
        usual = line.composer.compose(["hydra/launcher=joblib"]).hydra.launcher
        changed = [key for key, value in hydra.launcher.items() if value != usual.get(key)]
        unused += [f"hydra.launcher.{key}" for key in changed if key != "n_jobs"]
    if unused:
        raise UserError(
            f"{unused[0]} would have no effect: each job is a process of its own. Leave it out. "
            "Under hydra/launcher=joblib, hydra.launcher.n_jobs says how many run at once."
        )


def _job(composed: DictConfig, number: int, point: Point, line: CommandLine) -> SweepJob:
    hydra = composed.hydra
    with open_dict(composed), open_dict(hydra.job):
        hydra.job.num, hydra.job.id = number, str(number)
        for key in ("grid", "variants"):  # the rest of a sweep's file is settings
            composed.pop(key, None)
    HydraConfig.instance().set_config(composed)  # for ${hydra:...}
    environment = {name: str(value) for name, value in hydra.job.env_set.items()}
    config, typed = resolved(composed, hydra, line, None), typed_record(point.overrides, hydra, line)
    return SweepJob(config, point.variant, Path(str(hydra.sweep.subdir)), environment, typed)


def _restore_earlier_transformer(composed: DictConfig, chosen: Collection[str]) -> None:
    """In 0.3.0 a Transformer had two layers, and the rate and warm-up of the other models."""
    unresolved = flatten(as_plain(composed, resolve=False))
    for key, default in option_settings("model/decoder", "transformer").items():
        if key.startswith("optimizer.") and unresolved.get(key) == default:
            OmegaConf.update(composed, key, None)
    if (key := "model.transformer_layers") in unresolved and key not in chosen:
        OmegaConf.update(composed, key, 2)


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
