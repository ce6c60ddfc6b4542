"""Two files, PREFIX.SOURCE and PREFIX.TARGET, with a sentence on each line."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from seq2lab.data.lines import read_parallel
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.direction import contradicts, describe, romanised_hint
from seq2lab.data.readers.request import SAMPLE, SIDES, Request, extension, listing
from seq2lab.errors import UserError


def aligned_files(request: Request) -> list[Path]:
    """The source file and the target file, or none if the path is a table."""
    path = request.path
    if path.exists() and not path.is_dir():
        _refuse_one_side(request)
        return []
    if files := _both_sides(request, path):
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


def read_aligned(request: Request, files: Sequence[Path]) -> Iterator[Pair]:
    rows = read_parallel(files, request.encoding)
    sample = list(islice(rows, SAMPLE))
    for side, language in zip(SIDES, request.languages, strict=True):
        column = [row[side] for row in sample]
        if contradicts(column, language):
            raise UserError(
                f"{files[side]} {describe(column, language)}. Check the files' names, data.source_lang and "
                f"data.target_lang. {romanised_hint(language)}"
            )
    for line, (source, target) in enumerate(chain(sample, rows), 1):
        yield Pair(source, target, line)


def _refuse_one_side(request: Request) -> None:
    """train.en is half of a corpus, and a tab in it must not make it a table."""
    path = request.path
    prefix = path.with_name(path.name[: path.name.lower().rfind(extension(path))])
    if extension(path) and path in _both_sides(request, prefix):
        raise UserError(f"{path} is one side of a corpus. Leave out the language, and give {prefix}.")


def _both_sides(request: Request, prefix: Path) -> list[Path]:
    files = _by_ending(prefix)
    found = replace(request, columns=()).find(list(files))
    return [] if None in found else [list(files.values())[i] for i in found if i is not None]


def _by_ending(prefix: Path) -> dict[str, Path]:
    """The files PREFIX.ENDING[.gz] by their ending. A plain file hides its gzipped copy."""
    start = prefix.name.removesuffix(".") + "."
    files: dict[str, Path] = {}
    for file in sorted(prefix.parent.iterdir()) if prefix.parent.is_dir() else ():
        ending = file.name[len(start) :].lower().removesuffix(".gz").removesuffix(".txt")
        if file.name.startswith(start) and "." not in ending:
            files.setdefault(ending, file)
    return files
