"""What conf/ gives a run's settings unless told otherwise, read without Hydra, which is slow to import.

A run's config.yaml is resolved, and so no longer says which values merely follow from others.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from seq2lab.runs.migrations import upgrade_config

Flat = dict[str, Any]  # by dotted keys

# The config groups whose options have keys of their own, in the order in which Hydra merges them.
GROUPS = ("model.encoder", "model.attention", "model.decoder", "tokenizer", "data")

_PACKAGE = Path(__file__).resolve().parents[2]
_CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"
_REFERENCE = re.compile(r"\$\{(?:oc\.select:)?([\w.]+)(?:,(.*))?\}")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_yaml(path: Path) -> Flat:
    return dict(_flatten(yaml.load(path.read_bytes(), _LOADER)))


def read_stored_config(path: Path) -> Flat:
    config = yaml.load(path.read_bytes(), _LOADER)
    return dict(_flatten(upgrade_config(config))) if isinstance(config, dict) else {}


def defaults_for(config: Flat) -> Flat:
    """The unresolved defaults under the options that `config` has chosen."""
    base = _file(_CONF / "config.yaml", "")
    defaults = dict(base)
    for group in GROUPS:
        options = {path.stem: path for path in (_CONF / group.replace(".", "/")).glob("*.yaml")}
        # A plug-in's own file may be gone. Its keys most likely mean what the default option's do.
        if path := options.get(str(config.get(f"{group}.name"))) or options.get(
            base.get(f"{group}.name", "")
        ):
            defaults |= {key: value for key, value in _file(path, group).items() if key != f"{group}.name"}
    return defaults


def followed(default: object) -> str | None:
    """The key that a default such as ${model.layers} follows."""
    found = _REFERENCE.fullmatch(str(default))
    return found[1] if found else None


def resolved(key: str, defaults: Flat, config: Flat) -> object:
    """The default of `key`, where the keys that it follows are as in `config`."""
    found = _REFERENCE.fullmatch(str(defaults[key]))
    if not found:
        return defaults[key]
    leader, fallback = found.groups()
    if leader in config:
        return config[leader]
    return resolved(leader, defaults, config) if leader in defaults else yaml.safe_load(fallback or "")


@cache
def _file(path: Path, group: str) -> Flat:
    own = read_yaml(path)
    found: Flat = {}
    for entry in own.pop("defaults", []):
        if isinstance(entry, dict):  # it chooses an option of another group
            for name, option in entry.items():
                found[name.removeprefix("override ").strip("/").replace("/", ".") + ".name"] = option
        elif (sibling := path.parent / f"{entry}.yaml").is_file():
            found |= _file(sibling, group)
    is_global = not group or "@package _global_" in path.read_text(encoding="utf-8")
    return found | {key if is_global else f"{group}.{key}": value for key, value in own.items()}


def _flatten(node: object, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items() if isinstance(node, Mapping) else ():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
