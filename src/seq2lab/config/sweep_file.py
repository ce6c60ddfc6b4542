"""The file that `sweep=` names, and the mistakes that users make in one."""

from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from seq2lab.config.files import GROUPS, Composer
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import as_lines, parse
from seq2lab.errors import UserError


def chosen_sweep(lines: list[str]) -> tuple[str | None, list[str]]:
    """The sweep's name, and the overrides with a sweep file's path turned into an option of the group."""
    sweeps = [each for each in parse(lines) if each.key_or_group == "sweep" and not each.is_delete()]
    if not sweeps:
        return None, lines
    if sweeps[-1].is_sweep_override():
        raise UserError(f"{sweeps[-1].input_line} names several sweeps. Run them one after the other.")
    path = Path(str(sweeps[-1].value()))
    if path.suffix.lower() not in (".yaml", ".yml"):
        return str(sweeps[-1].value()), lines
    others = [line for line in lines if line not in as_lines(sweeps)]
    return path.stem, [f"sweep={_registered(path.expanduser())}", *others]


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
