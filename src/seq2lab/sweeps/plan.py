"""A sweep's jobs, all composed before any starts.

Hydra's own sweeper would number the folders by position, which an added seed changes, and knows neither named
variants nor finished jobs.
"""

import itertools
import logging
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Glob, Override
from omegaconf import DictConfig, OmegaConf, open_dict

from seq2lab.config.command_line import CommandLine
from seq2lab.config.files import Composer, as_plain, option_settings
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.job import resolved, typed_record
from seq2lab.config.overrides import as_typed, choices, for_the_job, label, parse, quote, typed_values
from seq2lab.errors import UserError, suggest
from seq2lab.runs.dotted import flatten
from seq2lab.runs.manifest import release_of_rules
from seq2lab.runs.migrations import with_earlier_rules
from seq2lab.runs.trust import TRUST, checkpoints_need_trust
from seq2lab.sweeps.job_command import SweepJob

log = logging.getLogger(__name__)

LAUNCHERS = ("basic", "joblib", "submitit_local", "submitit_slurm")
CHOICE = "variant"  # on the command line, picks among the named variants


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
    typed = for_the_job(line.overrides)
    for_hydra = [each for each in line.overrides if each not in typed]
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

    jobs, configs = [], []
    for number, (variant, lines) in enumerate(points(grid, variants, typed, line.composer)):
        try:
            with plain_errors(lines, line.composer):
                composed = line.composer.compose([*for_hydra, *lines])
                configs.append((composed, typed_values(lines)))
                jobs.append(_job(composed, number, variant, lines, line))
                if number == 0:  # the folder's name may refer to a setting
                    folder = Path(composed.hydra.sweep.dir)
                    options: Any = OmegaConf.to_container(composed.hydra.launcher, resolve=True)
        except UserError as error:
            raise UserError(f"For {variant}: {error}") from None
    if release := release_of_rules(folder):
        log.info("This sweep began under an earlier release, %s, and keeps its rules.", release)
        for job, (composed, chosen) in zip(jobs, configs, strict=True):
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


def _job(composed: DictConfig, number: int, variant: str, lines: list[str], line: CommandLine) -> SweepJob:
    hydra = composed.hydra
    with open_dict(composed), open_dict(hydra.job):
        hydra.job.num, hydra.job.id = number, str(number)
        for key in ("grid", "variants"):  # the rest of a sweep's file is settings
            composed.pop(key, None)
    HydraConfig.instance().set_config(composed)  # for ${hydra:...}
    environment = {name: str(value) for name, value in hydra.job.env_set.items()}
    config, typed = resolved(composed, hydra, line, None), typed_record(lines, hydra, line)
    return SweepJob(config, variant, Path(str(hydra.sweep.subdir)), environment, typed)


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


def points(grid: Any, variants: Any, typed: list[str], composer: Composer) -> list[tuple[str, list[str]]]:
    """Each job's label without the seed, and its overrides, in Hydra's order.

    The command line wins over a variant, and that over the grid.
    """
    if not isinstance(grid, dict):
        raise UserError("A sweep's grid gives each setting its values, as in `seed: [1, 2, 3]`.")
    in_file = _by_key([_axis(key, values) for key, values in flatten(grid).items()])
    given = _by_key(typed)
    named = _chosen(_named(variants), given.pop(CHOICE, None))
    for key in given.keys() & {key for overrides in named.values() for key in overrides}:
        log.warning("%s replaces what the variants say about %s.", given[key].input_line, key)

    axes = in_file | given
    for key, each in axes.items():
        if isinstance(pattern := each.value(), Glob):
            [axes[key]] = parse([_axis(each.get_key_element(), pattern.filter(composer.options(key)))])
    # An axis that the command line cuts to one value keeps its label, so that others can be added later.
    swept = {key for key, each in [*in_file.items(), *given.items()] if each.is_sweep_override()} - {"seed"}
    found = []
    for *lines, name in itertools.product(*map(_lines, axes.values()), named):
        own = {key: str(each.input_line) for key, each in named[name].items() if key not in given}
        chosen = dict(zip(axes, lines, strict=True)) | own
        varied = parse([line for key, line in chosen.items() if key in swept and key not in own])
        words = [name, *map(label, varied)]
        found.append((" ".join(words).strip() or "base", list(chosen.values())))
    return list({repr(point): point for point in found}.values())


def _by_key(lines: list[str]) -> dict[str, Override]:
    return {each.key_or_group: each for each in parse(lines)}


def _lines(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} has no end of values. List them, as in a,b,c.")
    lines = [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
    if not lines:
        raise UserError(f"{override.input_line} gives no values. List them, as in a,b,c.")
    return lines


def _axis(key: str, values: Any) -> str:
    """Each value is quoted by itself, so that a path may hold a comma."""
    listed = values if isinstance(values, list) else [values]
    lines = [quote(f"{key}={as_typed(value)}") for value in listed]
    return f"{key}={','.join(line.partition('=')[2] for line in lines)}"


def _named(variants: Any) -> dict[str, dict[str, Override]]:
    if not isinstance(variants, dict):
        raise UserError("A sweep's variants each have a name, as in `reversed: model.reverse_source=true`.")
    named = {}
    for name, written in variants.items():
        if isinstance(name, bool):
            raise UserError("YAML reads a variant called off, on, no or yes as a boolean. Put it in quotes.")
        try:
            overrides = named[str(name)] = _by_key(list(map(quote, _variant_lines(written))))
        except (UserError, ValueError) as error:
            raise UserError(f"In the variant {name}: {error}") from None
        for each in overrides.values():
            if each.is_sweep_override():
                raise UserError(f"In the variant {name}: {each.input_line} is an axis. Move it to the grid.")
    return named


def _variant_lines(written: Any) -> list[str]:
    if isinstance(written, dict):
        return [f"{key}={as_typed(value)}" for key, value in flatten(written).items()]
    return list(map(str, written)) if isinstance(written, list) else shlex.split(str(written or ""))


def _chosen(named: dict[str, dict[str, Override]], choice: Override | None) -> dict[str, dict[str, Override]]:
    if choice is None:
        return named or {"": {}}
    if not named:
        raise UserError(f"This sweep has no named variants. Leave out {choice.input_line}.")
    names = [str(each.value()) for each in parse(_lines(choice))]
    for name in names:
        if name not in named:
            raise UserError(f"This sweep has no variant {name!r}. {suggest(name, named)}")
    return {name: named[name] for name in names}
