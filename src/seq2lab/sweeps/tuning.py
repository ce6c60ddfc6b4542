"""Hydra's sweepers that optimise, such as Optuna's. By themselves they all minimise, even BLEU."""

import logging
from dataclasses import replace
from typing import Any

from omegaconf import OmegaConf

from seq2lab.config.command_line import CommandLine
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import as_typed, choices, parse
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

# The setting of Optuna's, Nevergrad's and Ax's sweeper, with its values to minimise and to maximise.
_DIRECTIONS: dict[str, tuple[Any, Any]] = {
    "hydra.sweeper.direction": ("minimize", "maximize"),
    "hydra.sweeper.optim.maximize": (False, True),
    "hydra.sweeper.ax_config.experiment.minimize": (True, False),
}
_OBJECTIVE = ("task", "task.metrics", "validation.select_by")  # these decide which score a trial returns


def with_direction(line: CommandLine) -> CommandLine:
    """The command with its sweeper's direction set to that of the score under validation.select_by."""
    typed = parse(line.overrides)
    for_hydra = [each.key_or_group for each in typed if each.is_hydra_override()]
    deciding = choices(line.overrides, ["experiment", "sweep", *_OBJECTIVE, *for_hydra])
    with plain_errors(line.overrides, line.composer):
        config = line.composer.compose(deciding)
    if not (key := next((key for key in _DIRECTIONS if OmegaConf.select(config, key) is not None), None)):
        return line
    swept = [each.key_or_group for each in typed if each.is_sweep_override()]
    for axis in [*swept, *(config.hydra.sweeper.get("params") or {})]:
        if axis in _OBJECTIVE:
            raise UserError(f"A sweeper that optimises needs one score for all trials. Do not sweep {axis}.")

    from seq2lab.metrics.scorer import make_metric

    name = config.validation.select_by or config.task.metrics[0]
    rises = name != "loss" and make_metric(name).higher_is_better
    right, aim = _DIRECTIONS[key][rises], "highest" if rises else "lowest"
    for each in typed:
        if each.key_or_group == key and each.value() != right:
            raise UserError(
                f"The best trial has the {aim} {name}, so {each.input_line} would find the worst. "
                "Leave it out, or choose another score with validation.select_by."
            )
    log.info("The sweeper looks for the %s validation %s: %s=%s", aim, name, key, as_typed(right))
    return replace(line, overrides=[*line.overrides, f"{key}={as_typed(right)}"])
