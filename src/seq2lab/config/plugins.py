"""The setting `plugins`. Only the files that the user names are loaded, never those of a stored config."""

import shlex
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override

from seq2lab.config.files import CONF, Composer
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.parts import store_parts
from seq2lab.errors import UserError
from seq2lab.plugins import is_loaded, load_plugins


def load_named_plugins(overrides: list[Override], composer: Composer) -> list[str]:
    """Load the plugins of the command line, or else of its experiment or sweep, before Hydra composes."""
    given = {each.key_or_group: each for each in overrides if not each.is_delete()}
    named: Any = None
    if typed := given.get("plugins"):
        if typed.is_sweep_override():
            raise UserError(f"{typed.input_line} is a sweep. Write a list, as in plugins=[a.py,b.py].")
        named = typed.value()
    elif files := composer.files_among(overrides):
        with plain_errors(overrides):
            named = composer.preview(files).plugins
    loaded = load_plugins(plugin_paths(named))
    store_parts(CONF)
    return loaded


def with_loaded_plugins(config: dict[str, Any]) -> dict[str, Any]:
    """`config` with its plugins as absolute paths. It may name only those that the user has named too."""
    paths = plugin_paths(config.get("plugins"))
    if not all(map(is_loaded, paths)):
        override = shlex.quote(f"plugins=[{','.join(map(str, paths))}]")
        raise UserError(f"This config needs plugins, which run code. If you trust them, add {override}")
    return config | {"plugins": list(map(str, paths))}


def plugin_paths(named: Any) -> list[Path]:
    files = [named] if isinstance(named, str | int | float) else named or []
    return [Path(str(file)).expanduser().resolve() for file in files]
