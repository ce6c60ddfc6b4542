"""Checking plain settings against the signature of the class or function that takes them.

Ranges are part of the annotations, so a constructor is its own schema.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from annotated_types import Ge, Gt, Interval
from pydantic import ConfigDict, TypeAdapter, ValidationError

from seq2lab.errors import UserError, suggest

T = TypeVar("T")

Count = Annotated[int, Ge(1)]
Natural = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Share = Annotated[float, Interval(ge=0, le=1)]
Rate = Annotated[float, Interval(ge=0, lt=1)]
Width = Annotated[int, Interval(ge=1, le=8192)]
Depth = Annotated[int, Interval(ge=1, le=32)]

# `data.train=2024` reaches us as a number.
_RULES = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True)


def construct(make: Callable[..., T], settings: Mapping[str, Any], where: str, **known: Any) -> T:
    """Call `make` with the user's `settings`, checked, and with those of `known` that it asks for.

    `where` is the settings' key in the config, such as "model.decoder", for messages.
    """
    prefix = f"{where}." if where else ""
    if not isinstance(settings, Mapping):
        raise UserError(f"{where} is a group of settings, and cannot be set to {settings!r}.")
    parameters = keywords_of(make)
    allowed = [name for name in parameters if name not in known]
    keywords = {name: value for name, value in known.items() if name in parameters}
    for name, value in settings.items():
        if name not in allowed:
            hint = suggest(f"{prefix}{name}", [prefix + key for key in allowed]) if allowed else "Remove it."
            raise UserError(f"There is no setting {prefix}{name}. {hint}")
        keywords[name] = check(value, parameters[name].annotation, prefix + name)
    for name in allowed:
        if name not in keywords and parameters[name].default is inspect.Parameter.empty:
            raise UserError(f"The setting {prefix}{name} is missing. Give it a value.")
    return make(**keywords)


def keywords_of(make: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters of a function or a class. A constructor with **kwargs has its parent's too."""
    bases = make.__mro__[:-1] if inspect.isclass(make) else None
    functions = (
        [make] if bases is None else [vars(base)["__init__"] for base in bases if "__init__" in vars(base)]
    )
    found: dict[str, inspect.Parameter] = {}
    for function in functions:
        hints = get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())[bases is not None :]
        for each in parameters:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                found.setdefault(each.name, each.replace(annotation=hints.get(each.name, Any)))
        if not any(each.kind == each.VAR_KEYWORD for each in parameters):
            break
    return found


def check(value: Any, annotation: Any, name: str) -> Any:
    """`value` as the annotated type, or an error that says what the setting `name` accepts."""
    if isinstance(annotation, type) and is_dataclass(annotation):
        return construct(annotation, value, name)
    try:
        checked = _adapter(annotation).validate_python(value)
    except ValidationError as error:
        if get_origin(annotation) is Literal:
            remedy = suggest(value, map(str, get_args(annotation)))
        else:
            remedy = error.errors()[0]["msg"].replace("Input should", "It must") + "."
        raise UserError(f"{name} cannot be {value!r}. {remedy}") from None
    if isinstance(value, bool) and type(checked) in (int, float):
        raise UserError(f"{name} cannot be {value}. It must be a number.")
    return checked


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        return _cached_adapter(annotation)
    except TypeError:  # the annotation has no hash
        return _cached_adapter.__wrapped__(annotation)


@cache  # making one takes far longer than using it, and a run checks hundreds of values
def _cached_adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=_RULES)


def split_name(group: Any, where: str, choices: Collection[str] | None = None) -> tuple[str, dict[str, Any]]:
    """The `name` of the option that a config group holds, and its other settings."""
    if not isinstance(group, Mapping) or not isinstance(group.get("name"), str):
        option = group if isinstance(group, str) else "NAME"
        raise UserError(f"{where} is a config group. Choose it with {where.replace('.', '/')}={option}.")
    name = group["name"]
    if choices is not None and name not in choices:
        raise UserError(f"{where}.name cannot be {name!r}. {suggest(name, choices)}")
    return name, {key: value for key, value in group.items() if key != "name"}
