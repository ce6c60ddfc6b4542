"""Which files a path stands for: a table, an archive, the prefix of two aligned files, or a pattern."""

import glob
import os
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from seq2lab.data import compression
from seq2lab.data.compression import plain_name, user_path
from seq2lab.data.formats import format_of
from seq2lab.data.languages import is_language
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError

# A table, a prefix or a pattern of either; or the source's and the target's file or pattern.
Named = str | tuple[str, str]
Shard = list[Path]  # one table, or a source file and a target file

_NAME_BOTH = "Check the path, or name two files, as with data.train_source and data.train_target"


def find_shards(request: Request, named: Named) -> list[Shard]:
    """The files that a user's name for a corpus stands for, in natural order."""
    if not request.task.reads_text:  # tables, or folders that hold one
        path = user_path(str(named))
        return [[table] for table in (_in_order(path, _matching(path)) if _is_pattern(path) else [path])]
    if isinstance(named, str):
        return [_find_files(request, path) for path in _expand(request, user_path(named))]
    shards = _pair_up(*map(user_path, named))
    for source, target in shards:
        # WMT's XML holds both sides. Any other file that is named twice is probably a slip.
        if source.resolve() == target.resolve() and format_of(source) != "xml" and not request.autoencode:
            raise UserError(
                f"{source} would be both the source and the target. Name two files, or, for an autoencoder, "
                "set data.autoencode=true."
            )
    return shards


def _find_files(request: Request, path: Path) -> Shard:
    request = request.about(path)
    if format_of(path) == "workbook":
        return [path]
    if compression.is_file(path):
        # train.en is half of a corpus, and a tab in it must not make it a table.
        if path in _both_sides(request, prefix := _prefix(path)):
            raise UserError(f"{path} is one side of a corpus. Leave out the language, and give {prefix}.")
        return _in_archive(request, path) if compression.is_archive(path) else [path]
    if files := _both_sides(request, path):
        if files[0] == files[1] and not request.autoencode:
            others = [ending for ending, file in _by_ending(path).items() if file != files[0]]
            remedy = "Name both: data.train_source and data.train_target."
            request.allow_copying(files[0].name, others, remedy)
        return files
    source, target = request.endings
    expected = f"{path}.{source} and {path}.{target}"
    if found := [file.name for file in _by_ending(path).values()]:
        remedy = "Check the path and the languages" if request.task.translates else _NAME_BOTH
        raise UserError(f"Expected {expected}, but found {listing(found)}. {remedy}.")
    if path.is_dir():
        raise UserError(
            f"{path} is a folder. Name a table in it, or the start that two aligned files share, "
            f"such as {path / 'train'} for train.{source} and train.{target}."
        )
    raise UserError(f"There is no file {path}, nor {expected}. Check the path.")


def _expand(request: Request, pattern: Path) -> list[Path]:
    """The tables and the prefixes of aligned files that a pattern matches."""
    if not _is_pattern(pattern) or _by_ending(pattern):
        return [pattern]
    request = replace(request, path=pattern, columns=())
    matched = _matching(pattern)
    found = []
    for file in {*matched, *_matching(Path(f"{pattern}.*"))}:
        prefix = _prefix(file)
        if sides := _both_sides(request, prefix):
            found += [prefix] if file in sides else []  # the rest are other languages, ids and the like
        elif request.find([_ending(file)]) != (None, None) and is_language(_ending(file)):
            found.append(prefix)  # reading it says that its other side is missing
        elif file in matched:
            found.append(file)
    return _in_order(pattern, found)


def _in_archive(request: Request, archive: Path) -> Shard:
    """The only corpus in an archive. Files that share its prefix, such as other languages, belong to it."""
    files = compression.members(archive)
    for prefix in {_prefix(file) for file in files}:
        if all(str(file).startswith(f"{prefix}.") for file in files) and _both_sides(request, prefix):
            return _find_files(request, prefix)
    return [compression.only_member(archive)]


def _both_sides(request: Request, prefix: Path) -> list[Path]:
    # test.en-fr.xml and test.fr-en.xml are named for their directions, and each is a whole corpus.
    source, target = request.languages
    directions = () if request.one_language else (f"{source}-{target}", f"{target}-{source}")
    files = {ending: file for ending, file in _by_ending(prefix).items() if ending not in directions}
    found = replace(request, columns=()).find(list(files))
    return [] if None in found else [list(files.values())[i] for i in found if i is not None]


def _by_ending(prefix: Path) -> dict[str, Path]:
    """The files PREFIX.ENDING by their ending. A plain file hides its compressed copy."""
    stem = prefix.name.removesuffix(".")
    files: dict[str, Path] = {}
    for file in compression.beside(prefix):
        if file.name.startswith(f"{stem}.") and stem in (_prefix(file).name, Path(plain_name(file)).stem):
            files.setdefault(_ending(file), file)
    return files


def _side_name(file: Path) -> Path:
    """train.en for train.en.txt.gz."""
    name = Path(plain_name(file))
    return Path(name.stem) if name.suffix.lower() in (".txt", ".sgm", ".xml") else name


def _prefix(file: Path) -> Path:
    return file.parent / _side_name(file).stem


def _ending(file: Path) -> str:
    return _side_name(file).suffix[1:].lower()


def _is_pattern(path: Path) -> bool:
    return any(sign in str(path) for sign in "*?[") and not path.exists() and not compression.is_file(path)


def _matching(pattern: Path) -> list[Path]:
    # The folders that exist are taken as they are spelled, brackets and all.
    root = next(parent for parent in pattern.parents if parent.is_dir())
    names = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in names if not (root / name).is_dir()]


def _in_order(pattern: Path, paths: list[Path]) -> list[Path]:
    """Natural order. A plain file hides its compressed copy, which would put every pair in twice."""
    if not paths:
        raise UserError(f"There is no file that matches {pattern}. Check the path.")
    unique = {path.with_name(plain_name(path)): path for path in sorted(paths, reverse=True)}
    return natsorted(unique.values(), key=str)


def _pair_up(source: Path, target: Path) -> list[list[Path]]:
    """A source file and a target file for each shard."""
    sides = [_in_order(path, _matching(path)) if _is_pattern(path) else [path] for path in (source, target)]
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
