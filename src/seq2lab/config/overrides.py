"""Overrides as users type them: quoted for Hydra's grammar, and applied to a stored config."""

import copy
import inspect
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from seq2lab.errors import UserError, suggest

# Their values are text even where Hydra would see a number (007, nan) or a function ("copy(2)").
PATHS = {"resume", "init_from", "hydra.run.dir", "hydra.sweep.dir"} | {
    "data.root",
    *(f"data.{split}{side}" for split in ("train", "valid", "test") for side in ("", "_source", "_target")),
}
LANGUAGES = {"data.source_lang", "data.target_lang"}
NEVER_SWEPT = {"resume", "hydra.run.dir", "hydra.sweep.dir"}
# A `_target_` replaces the option of these groups. Their option `custom` is empty, to make room for it.
CLASS_GROUPS = ("optimizer", "scheduler", "logger")
ALIASES = {"learning_rate": "lr", "epochs": "max_epochs", "steps": "max_steps", "gpus": "devices"}


def quote(argument: str) -> str:
    """`key=value` with the value quoted where Hydra would refuse or misread it. Lists and sweeps survive."""
    key, equals, value = argument.partition("=")
    bare_key = key.lstrip("+")
    if not equals or key.startswith("-") or value == "null" or "${" in value or _is_quoted(value):
        return argument
    if bare_key in NEVER_SWEPT:  # after an =, not every shell expands ~
        return f"{key}={_quoted(os.path.expanduser(value))}"  # noqa: PTH111 (Path would rewrite the rest)
    # Hydra would read ModelCheckpoint's filename {step:06d} as a mapping.
    if bare_key.endswith(".filename") or (bare_key in PATHS and _names_files(value)):
        return f"{key}={_quoted(value)}"
    if _parses(argument) and (bare_key not in PATHS | LANGUAGES or value.startswith(("['", '["', "'", '"'))):
        return argument
    is_list = value.startswith("[") and value.endswith("]")
    items = [item.strip() for item in (value[1:-1] if is_list else value).split(",")]
    joined = ",".join(
        item
        if _is_quoted(item) or item == "null" or (item.isdigit() and bare_key not in PATHS)
        else _quoted(item)
        for item in items
    )
    return f"{key}=[{joined}]" if is_list else f"{key}={joined}"


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _names_files(value: str) -> bool:
    """Whether this is one path, or a prefix of files, and so its commas and brackets are part of a name."""
    path = Path(value)
    try:
        return any(
            entry.name == path.name or entry.name.startswith(f"{path.name}.")
            for entry in path.parent.iterdir()
        )
    except OSError:
        return False


def _parses(argument: str) -> bool:
    try:
        parse([argument])
    except UserError:
        return False
    return True


def parse(arguments: list[str]) -> list[Override]:
    parser = OverridesParser.create()
    overrides = []
    for argument in arguments:
        try:
            overrides += parser.parse_overrides([argument])
        except HydraException:
            raise UserError(
                f"Cannot read {argument!r}. Write a setting as key=value, with no space around =."
            ) from None
    return overrides


def with_targets(lines: list[str]) -> list[str]:
    """Make room for each typed `_target_`. It and its arguments may come with or without a plus."""
    given = {line.partition("=")[0].lstrip("+"): line.partition("=")[2] for line in lines}
    sections = tuple(key.removesuffix("_target_") for key in given if re.fullmatch(r"\w.*\._target_", key))
    custom = [group for group in CLASS_GROUPS if f"{group}." in sections]
    for group in custom:
        if given.get(group, "custom") != "custom":
            raise UserError(f"{group}._target_ replaces {group}={given[group]}. Give only one of them.")
    return [*(f"{group}=custom" for group in custom if group not in given), *force_added(lines, sections)]


def force_added(lines: list[str], sections: tuple[str, ...]) -> list[str]:
    """The overrides within `sections` get Hydra's ++, which sets a key whether or not it exists."""
    return [f"++{line.lstrip('+')}" if line.lstrip("+").startswith(sections) else line for line in lines]


def as_typed(value: Any, quoted: bool = False) -> str:
    """A value as one would type it in an override. If `quoted`, any text arrives as it is."""
    if isinstance(value, list):
        return f"[{','.join(as_typed(each, quoted) for each in value)}]"
    if quoted and isinstance(value, str) and not re.fullmatch(r"[A-Za-z_/][\w./-]*", value, re.ASCII):
        return _quoted(value)
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def label(override: Override) -> str:
    """An override in short: model/attention=dot gives attention=dot."""
    return (
        f"{override.key_or_group.removeprefix('model/').removeprefix('model.')}={as_typed(override.value())}"
    )


def flatten(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def unknown_setting(key: str, known: list[str]) -> UserError:
    """Users often leave out the section, as in `lr` or `max_epoch`, so the last part is matched too."""
    by_last_part = {
        re.split(r"[./]", name)[-1]: name for name in sorted(known, key=lambda name: -name.count("."))
    }
    last = key.rpartition(".")[2]
    if key.startswith("trainer.") and key not in known and _is_trainer_flag(last):
        return UserError(f"{key} is a further flag of Lightning's Trainer, so it needs a plus: +{key}=...")
    hint = suggest(key, known)
    if last in by_last_part or "." not in key or not hint.startswith("Did"):
        close = get_close_matches(ALIASES.get(last, last), by_last_part, n=1)
        hint = (
            f"Did you mean {by_last_part[close[0]]}?" if close else "`seq2lab train --help` lists them all."
        )
    return UserError(f"There is no setting {key}. {hint}")


def _is_trainer_flag(name: str) -> bool:
    from lightning import Trainer  # takes seconds, which other typos need not wait for

    return name in inspect.signature(Trainer).parameters


def with_value(config: dict[str, Any], key: str, value: Any, remove: bool = False) -> dict[str, Any]:
    changed: Any = copy.deepcopy(config)
    node, (*sections, last) = changed, [int(part) if part.isdecimal() else part for part in key.split(".")]
    for section in sections:
        if isinstance(node, dict) and not isinstance(node.get(section), dict | list):
            node[section] = {}
        node = node[section]
    node[last] = value
    if remove:
        del node[last]
    return changed
