"""Which files a path stands for: a table, an archive, the prefix of two aligned files, or a pattern."""

import glob
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from seq2lab.data.compression import (
    WORKBOOKS,
    archive_of,
    extension,
    is_archive,
    members,
    only_member,
    plain_name,
    split_part,
)
from seq2lab.data.languages import is_language
from seq2lab.data.readers.names import listing
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError


def find_files(request: Request) -> list[Path]:
    """One table, or the source file and the target file."""
    path = request.path
    if extension(split_part(path)[0]) in WORKBOOKS:
        return [path]
    if _is_file(path):
        # train.en is half of a corpus, and a tab in it must not make it a table.
        if path in _both_sides(request, _prefix(path)):
            raise UserError(
                f"{path} is one side of a corpus. Leave out the language, and give {_prefix(path)}."
            )
        return _in_archive(request) if is_archive(path) else [path]
    if files := _both_sides(request, path):
        if files[0] == files[1] and not request.autoencode:
            others = [ending for ending, file in _by_ending(path).items() if file != files[0]]
            request.allow_copying(
                files[0].name, others, "Name both: data.train_source and data.train_target."
            )
        return files
    expected = f"{path}.{request.source_lang} and {path}.{request.target_lang}"
    if found := [file.name for file in _by_ending(path).values()]:
        raise UserError(f"Expected {expected}, but found {listing(found)}. Check the path and the languages.")
    if path.is_dir():
        raise UserError(
            f"{path} is a folder. Name a table in it, or the start that two aligned files share, "
            f"such as {path / 'train'} for train.{request.source_lang} and train.{request.target_lang}."
        )
    raise UserError(f"There is no file {path}, nor {expected}. Check the path.")


def check_two_files(request: Request, source: Path, target: Path) -> None:
    """WMT's XML holds both sides. Any other file that is named twice is probably a slip."""
    if source.resolve() == target.resolve() and extension(source) != ".xml" and not request.autoencode:
        raise UserError(
            f"{source} would be both the source and the target. Name two files, or, for an autoencoder, set "
            "data.autoencode=true."
        )


def expand(pattern: Path, source_lang: str, target_lang: str) -> list[Path]:
    """The tables and the prefixes of aligned files that a pattern matches, in natural order."""
    if not _is_pattern(pattern) or _by_ending(pattern):
        return [pattern]
    request = Request(pattern, source_lang, target_lang, autoencode=True)
    matched = _glob(str(pattern))
    found = []
    for file in {*matched, *_glob(f"{pattern}.*")}:
        prefix = _prefix(file)
        if sides := _both_sides(request, prefix):
            found += [prefix] if file in sides else []  # the rest are other languages, ids and the like
        elif request.find([_ending(file)]) != (None, None) and is_language(_ending(file)):
            found.append(prefix)  # reading it says that its other side is missing
        elif file in matched:
            found.append(file)
    return _in_order(pattern, found)


def expand_files(pattern: Path) -> list[Path]:
    """The files that a pattern matches, in natural order."""
    return _in_order(pattern, _glob(str(pattern))) if _is_pattern(pattern) else [pattern]


def _is_pattern(path: Path) -> bool:
    return any(sign in str(path) for sign in "*?[") and not path.exists() and not _is_file(path)


def _glob(pattern: str) -> list[Path]:
    # The folders that exist are taken as they are spelled, brackets and all.
    path = Path(pattern)
    root = next(parent for parent in path.parents if parent.is_dir())
    names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return [root / name for name in names if not (root / name).is_dir()]


def _in_order(pattern: Path, paths: list[Path]) -> list[Path]:
    if not paths:
        raise UserError(f"There is no file that matches {pattern}. Check the path.")
    # A plain file hides its compressed copy, which would put every pair in twice.
    unique = {path.with_name(plain_name(path)): path for path in sorted(paths, reverse=True)}
    return natsorted(unique.values(), key=str)


def _in_archive(request: Request) -> list[Path]:
    """The only corpus in an archive. Files that share its prefix, such as other languages, belong to it."""
    files = members(request.path)
    for prefix in {_prefix(file) for file in files}:
        if all(str(file).startswith(f"{prefix}.") for file in files) and _both_sides(request, prefix):
            return find_files(replace(request, path=prefix))
    return [only_member(request.path)]


def _is_file(path: Path) -> bool:
    return (path.exists() and not path.is_dir()) or (archive_of(path) != path and path in _beside(path))


def _beside(path: Path) -> list[Path]:
    if (archive := archive_of(path)) != path:
        return [file for file in members(archive) if file.parent == path.parent]
    return sorted(path.parent.iterdir()) if path.parent.is_dir() else []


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
    for file in _beside(prefix):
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
