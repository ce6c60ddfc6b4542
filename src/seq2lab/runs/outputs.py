"""Where an output may go: never over its input, or over a file of a run, a model or a sweep."""

import os
from collections.abc import Iterable
from pathlib import Path

from seq2lab.data.compression import on_disk
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder, is_own_file, weights_in
from seq2lab.runs.trust import is_inside


def check_output(
    output: Path,
    option: str,
    inputs: Iterable[Path | None] = (),
    runs: Iterable[Path] = (),
    streams: bool = False,
) -> None:
    """Refuse a file that cannot be written, or whose writing would lose data. An input of None is stdin.

    An atomic write would put a file in the place of a pipe or a device, so only a command that `streams`
    to those may have them.
    """
    target = Path(os.path.realpath(output))
    if not (streams if is_stream(output) else target.parent.is_dir() and not target.is_dir()):
        raise UserError(f"Cannot write {output}. Give {option} the name of a file in a folder that exists.")
    refuse_own_file(output, option, runs)
    for source in inputs:
        if output.is_file() and (source is None or on_disk(source).exists()):
            read = on_disk(source).stat() if source else os.fstat(0)
            if os.path.samestat(read, output.stat()):
                raise UserError(f"{output} is the input, and would be lost. Give {option} another name.")


def refuse_own_file(output: Path, option: str, runs: Iterable[Path] = ()) -> None:
    """`runs` are the folders that the command reads. Their files may be links to somewhere else."""
    target = Path(os.path.realpath(output))
    links = (path for run in runs for path in (*run.glob("*"), *run.glob("*/*")) if path.is_symlink())
    names = [target, Path(os.path.realpath(output.parent), output.name), output]
    for link in links:
        if target.is_relative_to(end := os.path.realpath(link)):
            names.append(link / target.relative_to(end))
    if any(map(is_own_file, names)):
        raise UserError(f"{output} is part of a run, a model or a sweep. Give {option} another name.")
    for folder in Path(os.path.abspath(output)).parents:  # noqa: PTH100 (links must stay unresolved)
        if not is_inside(output, folder) and _may_be_a_strangers(folder):
            raise UserError(
                f"{output} leads out of {folder} by a link. To write {target}, give {option} that."
            )


def _may_be_a_strangers(folder: Path) -> bool:
    is_sweep_or_model = (folder / SWEEP_MANIFEST).exists() or weights_in(folder).exists()
    return is_sweep_or_model or RunFolder(folder).holds_a_run()


def is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()
