"""The setting `plugins`. Only the files that the user names are loaded, never those of a stored config."""

import shlex
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.types import Override

from seq2lab.config.files import CONF
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import quote
from seq2lab.config.parts import store_parts
from seq2lab.errors import UserError
from seq2lab.plugins import is_loaded, load_plugins


def load_named_plugins(overrides: list[Override], config_dir: str | None = None) -> list[str]:
    """Load the plugins of the command line, or else of its experiment or sweep, before Hydra composes."""
    given = {each.key_or_group: each for each in overrides if not each.is_delete()}
    files = [given[key] for key in ("experiment", "sweep") if key in given]
    files = [each for each in files if not each.is_sweep_override()]
    named: Any = None
    if typed := given.get("plugins"):
        if typed.is_sweep_override():
            raise UserError(f"{typed.input_line} is a sweep. Write a list, as in plugins=[a.py,b.py].")
        named = typed.value()
    elif files:
        # The files may choose parts that are not registered yet, so built-in ones stand in for them.
        lines = ["model/encoder=lstm", "model/attention=none", "model/decoder=luong", "model/output=softmax"]
        if config_dir:
            lines.append(quote(f"hydra.searchpath=[file://{Path(config_dir).absolute()}]"))
        with plain_errors(files), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            named = hydra.compose("config", [*lines, *(str(each.input_line) for each in files)]).plugins
    loaded = load_plugins(_as_list(named))
    store_parts(CONF)
    return loaded


def with_loaded_plugins(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with its plugins as absolute paths. It may name only those that the user has named too."""
    paths = [Path(file).expanduser().resolve() for file in _as_list(config.get("plugins"))]
    if not all(map(is_loaded, paths)):
        override = shlex.quote(f"plugins=[{','.join(map(str, paths))}]")
        raise UserError(f"This config needs plugins, which run code. If you trust them, add {override}")
    return config | {"plugins": list(map(str, paths))}


def _as_list(named: Any) -> list[str]:
    return [str(each) for each in ([named] if isinstance(named, str | int | float) else named or [])]
