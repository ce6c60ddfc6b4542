"""A stranger's run folder runs no code: what its config names, the user must name again."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf

from seq2lab.config.command_line import CommandLine
from seq2lab.config.hydra_errors import plain_errors
from seq2lab.config.overrides import as_typed
from seq2lab.config.plugins import plugin_paths
from seq2lab.config.user_code import naming_overrides, targets, user_code
from seq2lab.errors import UserError
from seq2lab.plugins import is_loaded

_FILES = ("experiment", "callbacks", "optimizer", "scheduler", "logger")  # an option of these may name code


def refuse_unnamed_code(
    config: dict[str, Any], folder: Path | None, overrides: list[Override], line: CommandLine
) -> None:
    """Code is named by one of the `overrides`, or by a file that one of them chooses."""
    code = user_code(config, folder)
    if all(map(is_loaded, plugin_paths(code.get("plugins")))):
        code.pop("plugins", None)
    typed: dict[str, Any] = {each.key_or_group: each.value() for each in overrides if not each.is_delete()}
    named = [value for key, value in typed.items() if key.endswith("._target_")]
    if code and (files := [str(each.input_line) for each in overrides if each.key_or_group in _FILES]):
        with suppress(UserError), plain_errors([]):  # a file that is gone names nothing
            typed["files"] = OmegaConf.to_container(line.composer.preview(files))
    named += [node["_target_"] for _, node in targets(typed)]
    if unnamed := {key: value for key, value in code.items() if key == "plugins" or value not in named}:
        names = ", ".join(as_typed(value) for value in unnamed.values())
        raise UserError(
            f"The stored config would run code: {names}. "
            f"If you trust it, name it again with: {line.command(*naming_overrides(unnamed))}"
        )
