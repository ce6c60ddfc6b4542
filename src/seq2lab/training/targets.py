"""Objects that a config names by `_target_`, as Hydra's docs describe it.

Hydra's own `instantiate` would resolve interpolations in a stored config, and hide a class's traceback.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hydra.utils import get_object

from seq2lab.errors import UserError, suggest

TARGET = "_target_"


def find_target(config: Any, where: str) -> Any:
    """The class or function that the section `where` of the config names."""
    if not isinstance(config, Mapping) or not isinstance(config.get(TARGET), str):
        raise UserError(f"{where} names no class. Add +{where}._target_=package.Class.")
    try:
        return get_object(config[TARGET])
    except (ImportError, ValueError) as error:
        raise UserError(
            f"{where}._target_ cannot be {config[TARGET]!r}: {error.__cause__ or error}. Check the name. "
            "For a class in FILE.py, give plugins=[FILE.py] and write FILE.Class."
        ) from None


def instantiate(config: Any, where: str, *arguments: Any) -> Any:
    make = find_target(config, where)
    keywords = {name: value for name, value in config.items() if name not in (TARGET, "_partial_", "_args_")}
    arguments = (*arguments, *resolve_targets(config.get("_args_", []), where))
    if config.get("_partial_"):
        return partial(make, *arguments, **resolve_targets(keywords, where))
    return call(make, keywords, where, *arguments)


def resolve_targets(value: Any, where: str) -> Any:
    """`value` with an object in place of each `_target_` in it."""
    if isinstance(value, Mapping):
        if TARGET in value:
            return instantiate(value, where)
        return {name: resolve_targets(each, f"{where}.{name}") for name, each in value.items()}
    return [resolve_targets(each, where) for each in value] if isinstance(value, list) else value


def call(make: Callable[..., Any], keywords: Mapping[str, Any], where: str, *arguments: Any) -> Any:
    """Call `make`. A keyword that it does not take, or a value that a library refuses, gets a message."""
    parameters, name = inspect.signature(make).parameters, getattr(make, "__name__", where)
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        known = [f"{where}.{key}" for key in list(parameters)[len(arguments) :]]
        if key := min(keywords.keys() - parameters.keys(), default=None):
            hint = suggest(f"{where}.{key}", known) if known else "Remove it."
            raise UserError(f"{name} cannot use {where}.{key}. {hint}")
    keywords = resolve_targets(keywords, where)
    try:
        inspect.signature(make).bind(*arguments, **keywords)
    except TypeError as error:
        raise UserError(f"{where}: {name} is {error}. Give it as +{where}.NAME=VALUE.") from None
    try:
        return make(*arguments, **keywords)
    except Exception as error:
        if not make.__module__.startswith(("torch.", "lightning.")):  # a user's own code keeps its traceback
            raise
        raise UserError(f"{where}: {name} refuses its settings. {error}") from None
