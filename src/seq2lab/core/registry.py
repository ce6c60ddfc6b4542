"""The names of attentions, encoders, decoders, output layers, normalisers and metrics, whoever defines them.

A part is built in, or comes from a plugin file, or from a package's entry point in the group `seq2lab.KIND`.
"""

import importlib
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from seq2lab.core.edits import note_imported
from seq2lab.errors import UserError, suggest

T = TypeVar("T", bound=type)

NETWORK_KINDS = ("encoder", "attention", "decoder", "output")
# Importing these modules registers the built-in parts of each kind.
_BUILT_IN = dict.fromkeys([*NETWORK_KINDS, "normaliser"], "seq2lab.models.build")
_BUILT_IN["metric"] = "seq2lab.metrics.scorer"


class Part(NamedTuple):
    """A registered class, and the constructor's keywords that its name stands for."""

    cls: Any
    preset: dict[str, Any]


_PARTS: dict[str, dict[str, Part]] = {kind: {} for kind in _BUILT_IN}


def register(kind: str, name: str, **preset: Any) -> Callable[[T], T]:
    """A class decorator: `@register("encoder", "conv")` makes `model/encoder=conv` choose the class."""

    def add(cls: T) -> T:
        parts = _PARTS[kind] if cls.__module__.startswith("seq2lab.") else _parts(kind)
        if name in parts and not _replaces(cls, parts[name].cls):
            raise UserError(
                f"Both {_path(parts[name].cls)} and {_path(cls)} are the {kind} {name!r}. Rename one."
            )
        parts[name] = Part(cls, preset)
        if "." not in cls.__module__ and (file := getattr(sys.modules.get(cls.__module__), "__file__", None)):
            note_imported(Path(file))  # a program may import a file, and only later name it as a plugin
        return cls

    return add


def forget(module: str) -> None:
    """Remove the parts that this module has defined."""
    for kind, parts in _PARTS.items():
        _PARTS[kind] = {name: part for name, part in parts.items() if part.cls.__module__ != module}


def names(kind: str) -> list[str]:
    """Every name of this kind: the registered ones in their order, and then those of installed packages."""
    return list(dict.fromkeys([*_parts(kind), *sorted(installed(kind).names)]))


def lookup(kind: str, name: str) -> Part:
    parts = _parts(kind)
    for entry in installed(kind).select(name=name):
        cls = entry.load()
        if name not in parts or parts[name].cls is not cls:
            register(kind, name)(cls)
    if name not in parts:
        raise UserError(
            f"There is no {kind} {name!r}. {suggest(name, names(kind))} If a Python file defines it, give "
            "--plugin FILE.py, or plugins=[FILE.py] to train. If a package does, install that."
        )
    return parts[name]


def name_of(kind: str, cls: type) -> str:
    """A name under which `cls` is registered. If it has none, it gets the name of the class."""
    for name, part in _parts(kind).items():
        if part.cls is cls:
            return name
    return register(kind, cls.__name__)(cls).__name__


def registered(kind: str) -> dict[str, Part]:
    """What has been registered so far. Unlike `names`, this imports nothing."""
    return dict(_PARTS[kind])


def installed(kind: str) -> EntryPoints:
    return _entry_points(tuple(sys.path)).select(group=f"seq2lab.{kind}")


@cache  # reading every package's metadata takes a moment
def _entry_points(search_path: tuple[str, ...]) -> EntryPoints:
    return EntryPoints(entry for kind in _PARTS for entry in entry_points(group=f"seq2lab.{kind}"))


def _parts(kind: str) -> dict[str, Part]:
    if kind not in _PARTS:
        raise UserError(f"There is no kind of part {kind!r}. {suggest(kind, _PARTS)}")
    importlib.import_module(_BUILT_IN[kind])
    return _PARTS[kind]


def _replaces(new: type, old: type) -> bool:
    """A notebook's cell that is run again defines its class anew, perhaps under another name."""
    is_interactive = not hasattr(sys.modules["__main__"], "__file__")
    return _path(new) == _path(old) or (is_interactive and new.__module__ == old.__module__ == "__main__")


def _path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
