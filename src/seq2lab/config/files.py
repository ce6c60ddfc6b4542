"""Where Hydra finds its configs: conf/, sweeps/, and the parts that others register."""

import secrets
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from seq2lab.config.parts import store_parts
from seq2lab.errors import UserError
from seq2lab.runs import slurm

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds these folders inside the package; a checkout, at its top.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1]
CONF, SWEEPS = _HOME / "conf", _HOME / "sweeps"


def register(arguments: Sequence[str] = ()) -> None:
    """Give Hydra the options that lie outside conf/, and the name of a new run's folder."""
    store = ConfigStore.instance()
    for path in SWEEPS.glob("*.yaml"):
        store.store(path.stem, OmegaConf.load(path), group="sweep", package="_global_")
    store_parts(CONF)
    name = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    name = slurm.run_name(list(arguments), Path("runs")) or name
    OmegaConf.register_new_resolver("run_name", lambda: name, replace=True)


def register_sweep_file(path: Path) -> str:
    """Make a file anywhere an option of `sweep`. Returns the option, whose name Hydra's grammar can read."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Give sweep= a YAML file's path, or a ready sweep's name.")
    content = OmegaConf.load(path)
    if not isinstance(content, DictConfig):
        raise UserError(f"{path} is a list. A sweep file has the keys `grid` and `variants`.")
    ConfigStore.instance().store("from_file", content, group="sweep", package="_global_")
    return "from_file"


def with_own_attention(lines: list[str]) -> list[str]:
    """A decoder's file may choose its attention, but an experiment's choice would win over that of a file."""
    given = dict(line.partition("=")[::2] for line in lines)
    files = {path.stem: path for path in (CONF / "model" / "decoder").glob("*.yaml")}
    if "model/attention" in given or not (file := files.get(given.get("model/decoder", ""))):
        return lines
    choices = OmegaConf.select(OmegaConf.load(file), "defaults", default=[])
    own = [choice[key] for choice in choices if (key := "override /model/attention") in choice]
    return [*(f"model/attention={name}" for name in own), *lines]


def compose(overrides: list[str]) -> dict[str, Any]:
    """The resolved config that these overrides give."""
    register()
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        composed = hydra.compose("config", with_own_attention(overrides))
    return cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
