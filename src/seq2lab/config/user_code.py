"""A stranger's run folder runs no code: what its config names, the user must name again."""

import itertools
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from seq2lab.config.command_line import CommandLine, plugin_paths
from seq2lab.config.files import STORED
from seq2lab.config.overrides import CLASS_GROUPS, as_typed, by_key
from seq2lab.core.plugins import is_loaded
from seq2lab.errors import UserError

# Library classes that need no naming: whatever their arguments, they run no other code and write no file.
_CALLBACK = re.compile(
    r"lightning\.pytorch\.callbacks\.(\w+\.)?(DeviceStatsMonitor|EMAWeightAveraging|EarlyStopping"
    r"|LearningRateMonitor|ModelCheckpoint|ModelSummary|(?:Rich|TQDM)ProgressBar|Timer|WeightAveraging)"
)
_TORCH = re.compile(r"(torch\.optim(?:\.lr_scheduler)?)\.(\w+)")


def require_named_code(
    config: dict[str, Any], folder: Path | None, lines: list[str], line: CommandLine
) -> dict[str, Any]:
    """`config` with its plugins as absolute paths. Refuses code that the overrides in `lines` do not name."""
    plugins = plugin_paths(config.get("plugins"))
    config = config | {"plugins": list(map(str, plugins))}
    unnamed = {} if all(map(is_loaded, plugins)) else {"plugins": config["plugins"]}
    if (line.resume or line.composer.config_name == STORED) and (classes := _classes(config, folder)):
        named = _named_classes(lines, line)
        unnamed |= {key: target for key, target in classes.items() if target not in named}
    if unnamed:
        raise UserError(
            f"The config would run code: {', '.join(map(as_typed, unnamed.values()))}. "
            f"If you trust it, name it again with: {line.command(*_as_overrides(unnamed))}"
        )
    return config


def naming_overrides(config: dict[str, Any], folder: Path) -> list[str]:
    """What a command needs to resume the run in `folder`, whose config this is."""
    plugins = {"plugins": config["plugins"]} if config.get("plugins") else {}
    return _as_overrides(plugins | _classes(config, folder))


def _as_overrides(code: dict[str, Any]) -> list[str]:
    return [f"{'' if key == 'plugins' else '+'}{key}={as_typed(code[key], quoted=True)}" for key in code]


def _classes(config: dict[str, Any], folder: Path | None) -> dict[str, Any]:
    """Each `_target_` that is not a harmless library class, by its key."""
    return {key: node["_target_"] for key, node in _targets(config) if not _is_harmless(node, folder)}


def _named_classes(lines: list[str], line: CommandLine) -> list[Any]:
    """Each `_target_` that is typed, or is in a file that an override chooses."""
    typed = {key: each.value() for key, each in by_key(lines).items()}
    in_files = line.composer.preview(lines, ("experiment", "callbacks", *CLASS_GROUPS))
    in_mappings = [node["_target_"] for _, node in _targets([typed, in_files])]
    return in_mappings + [value for key, value in typed.items() if key.endswith("._target_")]


def _targets(node: Any, prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each mapping that has a `_target_`, at any depth and also in lists, after the key of that."""
    if isinstance(node, dict) and node.get("_target_") is not None:
        yield f"{prefix}_target_", node
    if isinstance(node, dict | list | tuple):
        for name, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _targets(value, f"{prefix}{name}.")


def _is_harmless(node: dict[str, Any], folder: Path | None) -> bool:
    target = str(node["_target_"])
    if "_args_" in node:
        return False
    if found := _TORCH.fullmatch(target):
        from torch import optim  # torch takes seconds, which a typo need not wait for

        cls = getattr(import_module(found[1]), found[2], None)
        return isinstance(cls, type) and issubclass(cls, optim.Optimizer | optim.lr_scheduler.LRScheduler)
    if not (found := _CALLBACK.fullmatch(target)):
        return False
    return found[2] != "ModelCheckpoint" or _writes_inside(node, folder)


def _writes_inside(checkpoint: dict[str, Any], folder: Path | None) -> bool:
    directory, name = checkpoint.get("dirpath"), str(checkpoint.get("filename") or "name")
    # A URL, a home folder, a parent folder, or a format that pads with a character such as a slash.
    if re.search(r"://|::|^~", str(directory)) or re.search(r"^[/\\]|^\w:|\.\.|[<>^]|:\W=", name):
        return False
    if folder is None:
        return directory is None
    path = Path(str(directory)) if directory else folder / "checkpoints"
    # A name with a slash leads through the folder's own entries, and one of those may be a link.
    entries = itertools.chain([path], path.rglob("*"))
    return all(each.resolve().is_relative_to(folder.resolve()) for each in entries)
