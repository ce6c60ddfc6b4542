"""Where a command may write: never over its input, or over a file of a run, a model or a sweep."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from seq2lab.data.compression import on_disk
from seq2lab.errors import UserError
from seq2lab.runs.folder import SWEEP_MANIFEST, RunFolder

# Named here because importing them from the store would load torch.
_MODEL_FILES = ("spec.json", "weights.safetensors", "source.spm", "target.spm")
_HELD_OUT_TEXT = re.compile(r"(valid|test)(.*)\.(?:src|ref|hyp)")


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
    names += [
        link / target.relative_to(end)
        for link in links
        if target.is_relative_to(end := os.path.realpath(link))
    ]
    if any(map(_is_own, names)):
        raise UserError(f"{output} is part of a run, a model or a sweep. Give {option} another name.")


def is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _is_own(path: Path) -> bool:
    """Whether this name is one that a run, a model or a sweep writes, now or later."""
    folder, name = path.parent, path.name.lower()  # macOS and Windows ignore case
    if name in _MODEL_FILES and all((folder / each).exists() for each in _MODEL_FILES[:2]):
        return True
    if name == SWEEP_MANIFEST and (folder / SWEEP_MANIFEST).exists():
        return True
    if any(each.name == "wandb" and _is_run(each.parent) for each in (path, *path.parents)):
        return True
    if _is_run(folder):
        if text := _HELD_OUT_TEXT.fullmatch(name):  # of several test sets, each has its name in the middle
            return not text[2] or all(path.with_suffix(kind).exists() for kind in (".src", ".ref", ".hyp"))
        return name in {
            ".lock",
            "slurm.json",
            *(each.name for each in vars(RunFolder(folder)).values() if each != folder),
        }
    run = RunFolder(folder.parent)
    own = {run.model: "|".join(_MODEL_FILES), run.snapshots: r"step-.*", run.attention: r"line-.*\.png"}
    return folder in own and re.fullmatch(own[folder], name) is not None and _is_run(run.path)


def _is_run(folder: Path) -> bool:
    """Any project may have a config.yaml, so one such file is not enough."""
    run = RunFolder(folder)
    signs = (
        run.config,
        run.checkpoint,
        run.metrics,
        run.result,
        run.failure,
        run.model / "spec.json",
        folder / ".lock",
    )
    return sum(sign.is_file() for sign in signs) >= 2
