"""The files that a user's path or pattern matches, and how the shards of two patterns pair up."""

import glob
import os
from pathlib import Path

from natsort import natsorted

from seq2lab.data.compression import is_file, plain_name
from seq2lab.errors import UserError


def user_path(name: str) -> Path:
    # No shell expands the ~ in an override. Unlike Path.expanduser, this lets a file's name start with one.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_pattern(path: Path) -> bool:
    return any(sign in str(path) for sign in "*?[") and not path.exists() and not is_file(path)


def matching(pattern: Path) -> list[Path]:
    # The folders that exist are taken as they are spelled, brackets and all.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in names if not (root / name).is_dir()]


def in_order(pattern: Path, paths: list[Path]) -> list[Path]:
    """Natural order. A plain file hides its compressed copy, which would put every pair in twice."""
    if not paths:
        raise UserError(f"There is no file that matches {pattern}. Check the path.")
    unique = {path.with_name(plain_name(path)): path for path in sorted(paths, reverse=True)}
    return natsorted(unique.values(), key=str)


def pair_up(source: Path, target: Path) -> list[list[Path]]:
    """A source file and a target file for each shard."""
    sides = [in_order(path, matching(path)) if is_pattern(path) else [path] for path in (source, target)]
    if _own_parts(sides[0]) != _own_parts(sides[1]):
        found = [", ".join(path.name for path in side[:5]) + ", ..." * (len(side) > 5) for side in sides]
        raise UserError(
            f"The shards do not pair up: {source} matches {len(sides[0])} ({found[0]}), and {target} "
            f"matches {len(sides[1])} ({found[1]}). Add the missing files, or list each side's in one order."
        )
    return list(map(list, zip(*sides, strict=True)))


def _own_parts(paths: list[Path]) -> list[str]:
    """The names less the start and the end that they share: 1 and 2 for src-1.txt and src-2.txt.gz."""
    names = [str(path.with_name(plain_name(path))) for path in paths]
    start = len(os.path.commonprefix(names))  # noqa: RUF071
    end = len(os.path.commonprefix([name[::-1] for name in names]))  # noqa: RUF071
    return [name[start : len(name) - end] for name in names]
