"""The file that `sweep=` names, and the mistakes that users make in one."""

from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from seq2lab.config.files import GROUPS, Composer
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import parse
from seq2lab.errors import UserError


def chosen_sweep(overrides: list[Override]) -> tuple[str | None, list[Override]]:
    """The sweep's name, and the overrides with a sweep file's path turned into an option of the group."""
    for each in reversed(overrides):
        if each.key_or_group != "sweep" or each.is_delete():
            continue
        if each.is_sweep_override():
            raise UserError(f"{each.input_line} names several sweeps. Run them one after the other.")
        path = Path(str(each.value()))
        if path.suffix.lower() not in (".yaml", ".yml"):
            return str(each.value()), overrides
        others = [other for other in overrides if other.key_or_group != "sweep"]
        return path.stem, [*parse([f"sweep={_registered(path.expanduser())}"]), *others]
    return None, overrides


def _registered(path: Path) -> str:
    """Make the file an option of `sweep`, under a name that Hydra's grammar can read."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give sweep= a YAML file's path, or a ready sweep's name.")
    try:
        with plain_errors([], Composer()):
            content = OmegaConf.load(path)
    except UnicodeDecodeError:
        raise UserError(f"{path} is not in UTF-8. Save it in that encoding.") from None
    _check(path, OmegaConf.to_container(content))
    ConfigStore.instance().store("from_file", content, group="sweep", package="_global_")
    return "from_file"


def _check(path: Path, content: Any) -> None:
    if not content or isinstance(content, list):
        raise UserError(
            f"{path} is {'a list' if content else 'empty'}. A sweep file has the keys `grid` and `variants`."
        )
    if {"method", "parameters"} <= content.keys():
        raise UserError(f"{path} is a sweep for W&B's agent. Start it with `wandb sweep`.")
    if not isinstance(content.get("defaults", []), list):
        raise UserError(f"In {path}, defaults is a list, as in `defaults: [override /model/encoder: lstm]`.")
    for key, value in content.items():
        is_choice = key in GROUPS and not isinstance(value, dict)
        if is_choice or "." in str(key) or (key == "seed" and isinstance(value, list)):
            raise UserError(f"In {path}, move {key} into the grid. One value there holds for all the jobs.")
