"""Nested settings by their dotted keys, such as model.encoder.layers."""

from collections.abc import Mapping
from typing import Any


def flatten(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in section.items():
        key = f"{prefix}{name}"
        found |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {key: value}
    return found


def with_value(config: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy of `config`, which must have the sections of `key`."""
    name, _, rest = key.partition(".")
    return config | {name: with_value(config[name], rest, value) if rest else value}
