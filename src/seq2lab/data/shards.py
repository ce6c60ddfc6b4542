"""From the paths and patterns that a user types to the places that the readers read."""

import os
from itertools import takewhile
from pathlib import Path

from seq2lab.data.compression import plain_name
from seq2lab.data.readers import Location, expand, expand_files
from seq2lab.errors import UserError

# A table, a prefix or a pattern of either; or the source's and the target's file or pattern.
Named = str | tuple[str, str]


def user_path(name: str) -> Path:
    # No shell expands the ~ in an override. Unlike Path.expanduser, this lets a file's name start with one.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def shards(named: Named, source_lang: str, target_lang: str) -> list[Location]:
    if isinstance(named, str):
        return [*expand(user_path(named), source_lang, target_lang)]
    sources, targets = (expand_files(user_path(name)) for name in named)
    if _own_parts(sources) != _own_parts(targets):
        found = [
            ", ".join(path.name for path in side[:5]) + ", ..." * (len(side) > 5)
            for side in (sources, targets)
        ]
        raise UserError(
            f"The shards do not pair up: {named[0]} matches {len(sources)} ({found[0]}), and {named[1]} "
            f"matches {len(targets)} ({found[1]}). Add the missing files, or list each side's in one order."
        )
    return list(zip(sources, targets, strict=True))


def _own_parts(paths: list[Path]) -> list[str]:
    """The names less the start and the end that they share: 1 and 2 for src-1.txt and src-2.txt.gz."""
    names = [str(path.with_name(plain_name(path))) for path in paths]
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])
    return [name[start : len(name) - end] for name in names]


def _shared_start(names: list[str]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))))
