"""Writes docs/settings.md from the files in conf/ and the commands' parsers. `make docs` runs it."""

import argparse
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

import yaml

from seq2lab.cli.main import COMMANDS, command_parser

ROOT = Path(__file__).parents[1]
CONF = ROOT / "conf"
PAGE = ROOT / "docs/settings.md"

TEMPLATE = """\
# Settings and commands

```sh
seq2lab train model/decoder=luong model.decoder.cell=gru --cfg job    # prints the config, and trains nothing
```

`group=option` chooses a file in `conf/`, `section.key=value` changes a setting, and `+section.key=value`
adds one. `make docs` generates this page from `conf/` and the commands' `--help`.

## Groups

The default is bold. `optimizer`, `scheduler`, `logger` and `callbacks` also [take any class](training.md).

{groups}

## Settings

`${{key}}` follows another setting. A corpus, task or experiment may change a default, as `--cfg job` shows.

{settings}

These come with an option:

{group_settings}

## Commands

Each command's `--help` has examples. The [shared options](#shared-options) come last.

{commands}

### Shared options

{shared}
"""


def page() -> str:
    defaults = _defaults(CONF / "config.yaml")
    chosen = {
        group: option for entry in defaults if isinstance(entry, dict) for group, option in entry.items()
    }
    groups = {group: option for group, option in chosen.items() if not group.startswith("override ")}
    common = dict(_settings(CONF / "config.yaml"))
    parsers = {command: command_parser(command) for command in COMMANDS if command != "train"}
    options = {command: list(_options(parser)) for command, parser in parsers.items()}
    shared = {owners: lines for owners, lines in _by_owners(options).items() if len(owners) > 2}
    listed = {line for lines in shared.values() for line in lines}
    return TEMPLATE.format(
        groups="\n".join(_group(group, default) for group, default in groups.items()),
        settings=_block(common.values(), between="\n"),
        group_settings=_block(_group_settings(groups, common)),
        commands=_block(
            _command(command, parser, [line for line in options[command] if line not in listed])
            for command, parser in parsers.items()
        ),
        shared=_block(_sections(shared, "{}:")),
    )


def _files(group: str) -> list[Path]:
    """The options of a group. `custom` is what a `_target_` selects, and nobody types it."""
    folder = ROOT / "sweeps" if group == "sweep" else CONF / group
    return sorted(file for file in folder.glob("*.yaml") if file.stem != "custom")


def _defaults(file: Path) -> list:
    return yaml.safe_load(file.read_text(encoding="utf-8")).get("defaults", [])


def _group(group: str, default: str | None) -> str:
    options = (f"**`{file.stem}`**" if file.stem == default else f"`{file.stem}`" for file in _files(group))
    return f"- `{group}`: {', '.join(options)}"


def _group_settings(groups: Iterable[str], common: Container[str]) -> Iterator[str]:
    for group in groups:
        if group not in ("experiment", "sweep"):  # these only give values to the others' keys
            settings = {
                file.stem: [line for key, line in _settings(file) if key not in common]
                for file in _files(group)
            }
            yield from _sections(_by_owners(settings), f"{group}={{}}:")


def _settings(file: Path) -> Iterator[tuple[str, str]]:
    """Each key of a file, with a row of its default and the comment on its line."""
    text = file.read_text(encoding="utf-8")

    def walk(mapping: yaml.Node, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        for key, value in mapping.value:
            if key.value in ("defaults", "hydra", "name"):
                continue
            if isinstance(value, yaml.MappingNode) and value.value:
                yield from walk(value, (*path, key.value))
            else:
                default = text[value.start_mark.index : value.end_mark.index].replace(", ", ",")
                comment = text[value.end_mark.index :].partition("\n")[0]
                name = ".".join((*path, key.value))
                yield name, _row(f"{name}={default}", comment.lstrip(" #"))

    for entry in _defaults(file):
        if isinstance(entry, str) and entry != "_self_":  # another option, on which this one builds
            yield from _settings(file.with_stem(entry))
    is_global = text.startswith("# @package _global_")
    yield from walk(yaml.compose(text), () if is_global else file.parent.relative_to(CONF).parts)


def _options(parser: argparse.ArgumentParser) -> Iterator[str]:
    """Not argparse's own text, which changes with the terminal's width and the version of Python."""
    for action in parser._actions:
        if action.option_strings and action.dest != "help":
            yield _row(f"{', '.join(action.option_strings)} {_values(action)}", action.help or "")


def _values(action: argparse.Action) -> str:
    if action.nargs == 0:
        return ""
    if isinstance(action.metavar, tuple):
        return " ".join(action.metavar)
    name = action.metavar or "|".join(map(str, action.choices or [action.dest.upper()]))
    return {"+": f"{name}...", "*": f"[{name}...]", "?": f"[{name}]"}.get(action.nargs, name)


def _command(command: str, parser: argparse.ArgumentParser, options: list[str]) -> str:
    arguments = [_values(action) for action in parser._actions if not action.option_strings]
    usage = " ".join(["seq2lab", command, *arguments])
    return "\n  ".join([_row(usage, COMMANDS[command]), *options])


def _by_owners(lines_of: dict[str, list[str]]) -> dict[tuple[str, ...], list[str]]:
    """Each line once, under the names of all that have it."""
    owners, grouped = defaultdict(list), defaultdict(list)
    for owner, lines in lines_of.items():
        for line in lines:
            owners[line].append(owner)
    for line, names in owners.items():
        grouped[tuple(names)].append(line)
    return dict(sorted(grouped.items(), key=lambda item: -len(item[0])))


def _sections(grouped: dict[tuple[str, ...], list[str]], heading: str) -> Iterator[str]:
    for owners, lines in grouped.items():
        yield "\n  ".join([heading.format(",".join(owners)), *lines])


def _row(name: str, explanation: str) -> str:
    return f"{name:<32}  {explanation}".strip()


def _block(parts: Iterable[str], between: str = "\n\n") -> str:
    return f"```text\n{between.join(parts)}\n```"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
