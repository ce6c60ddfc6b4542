"""Overrides as users type them, made ready for Hydra's grammar."""

import os
import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from seq2lab.errors import UserError
from seq2lab.runs.identity import CORPUS_PATHS, LANGUAGES, as_in_files

# Their values are text even where Hydra would see a number (007, nan) or a function ("copy(2)").
PATHS = {"resume", "init_from", "hydra.run.dir", "hydra.sweep.dir"} | CORPUS_PATHS
EXTRAS = "data.extras."  # the user names what follows, and each value may be a path too
CORPORA = "data.corpora.", "data.for_each."  # likewise
NEVER_SWEPT = {"resume", "hydra.run.dir", "hydra.sweep.dir"}
# A `_target_` replaces the option of these groups. Their option `custom` is empty, to make room for it.
CLASS_GROUPS = ("optimizer", "scheduler", "logger")


def quote(argument: str) -> str:
    """`key=value` with the value quoted where Hydra would refuse or misread it. Lists and sweeps survive."""
    key, equals, value = argument.partition("=")
    bare_key = as_in_files(key.lstrip("+"))
    is_path = bare_key in PATHS or bare_key.startswith(EXTRAS)
    if not equals or key.startswith("-") or value == "null" or "${" in value or _is_quoted(value):
        return argument
    if bare_key in ("data.test", "data.valid") and value.lower() == "false":
        return argument
    if bare_key in NEVER_SWEPT:  # after an =, not every shell expands ~
        return f"{key}={_quoted(os.path.expanduser(value))}"  # noqa: PTH111 (Path would rewrite the rest)
    # Hydra would read ModelCheckpoint's filename {step:06d} as a mapping.
    is_pattern = "{name}" in value and key.lstrip("+").startswith(CORPORA) and not value.startswith("[")
    if is_pattern or bare_key.endswith((".filename", ".source_prefix")) or (is_path and _names_files(value)):
        return f"{key}={_quoted(value)}"
    has_quotes = value.startswith(("['", '["', "'", '"'))
    if _parsed(argument) and (has_quotes or not (is_path or bare_key in (*LANGUAGES, "data.tags"))):
        return argument

    def item(text: str) -> str:
        is_number = text.isdigit() and not is_path
        return text if is_number or text == "null" or _is_quoted(text) else _quoted(text)

    is_list = value.startswith("[") and value.endswith("]")
    items = ",".join(item(text.strip()) for text in (value[1:-1] if is_list else value).split(","))
    return f"{key}=[{items}]" if is_list else f"{key}={items}"


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] == text[-1] and text[0] in "'\""


def _names_files(value: str) -> bool:
    """Whether this is one path, or a prefix of files, and so its commas and brackets are part of a name."""
    path = Path(value)
    try:
        return any(f"{entry.name}.".startswith(f"{path.name}.") for entry in path.parent.iterdir())
    except OSError:
        return False


@cache  # Hydra's parser is slow, and a sweep's jobs have most of their overrides in common
def _parsed(line: str) -> Override | None:
    try:
        return OverridesParser.create().parse_overrides([line])[0]
    except HydraException:
        return None


def parse(lines: list[str]) -> list[Override]:
    for line in lines:
        if not _parsed(line):
            raise UserError(f"Cannot read {line!r}. Write a setting as key=value, with no space around =.")
    return list(filter(None, map(_parsed, lines)))


def by_key(lines: list[str]) -> dict[str, Override]:
    """The last override that gives each key a value."""
    return {each.key_or_group: each for each in parse(lines) if not each.is_delete()}


def for_the_job(lines: list[str]) -> list[str]:
    """Those that are not about Hydra itself."""
    return [str(each.input_line) for each in parse(lines) if not each.is_hydra_override()]


def choices(lines: list[str], groups: Collection[str]) -> list[str]:
    """Those that choose an option of one of the `groups`, and do not sweep over several."""
    chosen = [each for each in parse(lines) if each.key_or_group in groups]
    return [str(each.input_line) for each in chosen if not each.is_sweep_override()]


def typed_values(lines: list[str]) -> dict[str, str]:
    """The last value that each key is given, as text."""
    return {line.partition("=")[0].lstrip("+"): line.partition("=")[2] for line in lines}


def with_targets(lines: list[str]) -> list[str]:
    """Make room for each `_target_`. It, its arguments, extras and corpora need no plus."""
    given = typed_values(lines)
    sections = tuple(key.removesuffix("_target_") for key in given if re.fullmatch(r"\w.*\._target_", key))
    custom = [group for group in CLASS_GROUPS if f"{group}." in sections]
    for group in custom:
        if given.get(group, "custom") != "custom":
            raise UserError(
                f"{group}={given[group]} and {group}._target_={given[f'{group}._target_']} both choose the "
                f"{group}. Give only one of them, on the command line and in your files."
            )
    # Hydra's ++ sets a key whether or not it exists.
    sections += (EXTRAS, *CORPORA)
    lines = [f"++{line.lstrip('+')}" if line.lstrip("+").startswith(sections) else line for line in lines]
    return [*(f"{group}=custom" for group in custom if group not in given), *lines]


def as_typed(value: Any, quoted: bool = False) -> str:
    """A value as one would type it in an override. If `quoted`, any text arrives as it is."""
    if isinstance(value, list):
        return f"[{','.join(as_typed(each, quoted) for each in value)}]"
    if quoted and isinstance(value, str) and not re.fullmatch(r"[A-Za-z_/][\w./-]*", value, re.ASCII):
        return _quoted(value)
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def label(override: Override) -> str:
    """An override in short: model/attention=dot gives attention=dot."""
    key = override.key_or_group.removeprefix("model/").removeprefix("model.")
    return f"{key}={as_typed(override.value())}"
