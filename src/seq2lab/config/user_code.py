"""The code that a config names. A stored config runs it only if the user names it again."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from seq2lab.config.overrides import as_typed

# Library classes that need no naming: whatever their arguments, they run no other code and write no file.
_CALLBACK = re.compile(
    r"lightning\.pytorch\.callbacks\.(\w+\.)?(DeviceStatsMonitor|EMAWeightAveraging|EarlyStopping"
    r"|LearningRateMonitor|ModelCheckpoint|ModelSummary|(?:Rich|TQDM)ProgressBar|Timer|WeightAveraging)"
)
_TORCH = re.compile(r"(torch\.optim(?:\.lr_scheduler)?)\.(\w+)")


def user_code(config: dict[str, Any], folder: Path | None) -> dict[str, Any]:
    """The plugins and each `_target_` that is not a harmless library class, by their keys."""
    found = {"plugins": config["plugins"]} if config.get("plugins") else {}
    return found | {key: node["_target_"] for key, node in targets(config) if not _is_harmless(node, folder)}


def naming_overrides(code: dict[str, Any]) -> list[str]:
    return [
        f"{'' if key == 'plugins' else '+'}{key}={as_typed(value, quoted=True)}"
        for key, value in code.items()
    ]


def targets(node: Any, prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each mapping that has a `_target_`, at any depth and also in lists, after the key of that."""
    if isinstance(node, dict) and node.get("_target_") is not None:
        yield f"{prefix}_target_", node
    if isinstance(node, dict | list):
        for name, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from targets(value, f"{prefix}{name}.")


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
    return (path / name).resolve().is_relative_to(folder.resolve())
