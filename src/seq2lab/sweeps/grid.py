"""From a sweep file's grid and variants, and the command line, to the overrides and label of each job."""

import itertools
import logging
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from hydra.core.override_parser.types import Glob, Override

from seq2lab.config.overrides import as_typed, label, parse, quote
from seq2lab.errors import UserError, suggest
from seq2lab.runs.dotted import flatten

log = logging.getLogger(__name__)

CHOICE = "variant"  # on the command line, picks among the named variants


class Point(NamedTuple):
    """One job of the grid."""

    variant: str  # the label, without the seed
    overrides: list[str]


def points(grid: Any, variants: Any, typed: list[str], options: Callable[[str], list[str]]) -> list[Point]:
    """Every combination, in Hydra's order. The command line wins over a variant, and that over the grid."""
    if not isinstance(grid, dict):
        raise UserError("A sweep's grid gives each setting its values, as in `seed: [1, 2, 3]`.")
    in_file = _by_key([_axis(key, values) for key, values in flatten(grid).items()])
    given = _by_key(typed)
    named = _chosen(_named(variants), given.pop(CHOICE, None))
    for key in given.keys() & {key for overrides in named.values() for key in overrides}:
        log.warning("%s replaces what the variants say about %s.", given[key].input_line, key)

    axes = in_file | given
    for key, each in axes.items():
        if isinstance(pattern := each.value(), Glob):
            [axes[key]] = parse([_axis(each.get_key_element(), pattern.filter(options(key)))])
    # An axis that the command line cuts to one value keeps its label, so that others can be added later.
    swept = {key for key, each in [*in_file.items(), *given.items()] if each.is_sweep_override()} - {"seed"}
    found = []
    for *lines, name in itertools.product(*map(_lines, axes.values()), named):
        own = {key: str(each.input_line) for key, each in named[name].items() if key not in given}
        chosen = dict(zip(axes, lines, strict=True)) | own
        varied = parse([line for key, line in chosen.items() if key in swept and key not in own])
        words = [name, *map(label, varied)]
        found.append(Point(" ".join(words).strip() or "base", list(chosen.values())))
    return list({repr(point): point for point in found}.values())


def _by_key(lines: list[str]) -> dict[str, Override]:
    return {each.key_or_group: each for each in parse(lines)}


def _lines(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise UserError(f"{override.input_line} has no end of values. List them, as in a,b,c.")
    lines = [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
    if not lines:
        raise UserError(f"{override.input_line} gives no values. List them, as in a,b,c.")
    return lines


def _axis(key: str, values: Any) -> str:
    """Each value is quoted by itself, so that a path may hold a comma."""
    listed = values if isinstance(values, list) else [values]
    lines = [quote(f"{key}={as_typed(value)}") for value in listed]
    return f"{key}={','.join(line.partition('=')[2] for line in lines)}"


def _named(variants: Any) -> dict[str, dict[str, Override]]:
    if not isinstance(variants, dict):
        raise UserError("A sweep's variants each have a name, as in `reversed: model.reverse_source=true`.")
    named = {}
    for name, written in variants.items():
        if isinstance(name, bool):
            raise UserError("YAML reads a variant called off, on, no or yes as a boolean. Put it in quotes.")
        try:
            overrides = named[str(name)] = _by_key(list(map(quote, _variant_lines(written))))
        except (UserError, ValueError) as error:
            raise UserError(f"In the variant {name}: {error}") from None
        for each in overrides.values():
            if each.is_sweep_override():
                raise UserError(f"In the variant {name}: {each.input_line} is an axis. Move it to the grid.")
    return named


def _variant_lines(written: Any) -> list[str]:
    if isinstance(written, dict):
        return [f"{key}={as_typed(value)}" for key, value in flatten(written).items()]
    return list(map(str, written)) if isinstance(written, list) else shlex.split(str(written or ""))


def _chosen(named: dict[str, dict[str, Override]], choice: Override | None) -> dict[str, dict[str, Override]]:
    if choice is None:
        return named or {"": {}}
    if not named:
        raise UserError(f"This sweep has no named variants. Leave out {choice.input_line}.")
    names = [str(each.value()) for each in parse(_lines(choice))]
    for name in names:
        if name not in named:
            raise UserError(f"This sweep has no variant {name!r}. {suggest(name, named)}")
    return {name: named[name] for name in names}
