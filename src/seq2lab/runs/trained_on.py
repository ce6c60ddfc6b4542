"""Hashes of the sentences that a run trained on, so that fine-tuning it does not hold those out.

They stay in the run's folder and out of model/, because they let anybody test whether a sentence was used.
"""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from seq2lab.core.atomic import atomic_file
from seq2lab.data.overlap import NO_HASHES, Hashes, unique
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder

FORMAT = 1


class Inherited(NamedTuple):
    """What the weights had been trained on before a run began."""

    hashes: Hashes = NO_HASHES
    complete: bool = True  # false if some model in the chain of init_from came without hashes


def from_parent(init_from: str | None) -> Inherited:
    """For a new run. `init_from` is a run's folder, its model/, or a model that lies elsewhere."""
    if not init_from:
        return Inherited()
    path = Path(init_from).resolve()
    is_model_of_a_run = RunFolder(path.parent).model == path and not RunFolder(path).model.is_dir()
    own, inherited = _read(RunFolder(path.parent if is_model_of_a_run else path))
    return Inherited(unique(np.append(own, inherited.hashes)), inherited.complete)


def as_begun(folder: RunFolder, init_from: str | None) -> Inherited:
    """For a run that resumes, whose parent may be gone by now."""
    return _read(folder)[1] if init_from else Inherited()


def write_trained_on(folder: RunFolder, hashes: Path, inherited: Inherited) -> None:
    own = np.fromfile(hashes, np.uint64)
    with atomic_file(folder.trained_on) as file:
        np.savez(file, format=FORMAT, own=own, inherited=inherited.hashes, complete=inherited.complete)


def _read(folder: RunFolder) -> tuple[Hashes, Inherited]:
    if not folder.trained_on.is_file():
        return NO_HASHES, Inherited(complete=False)
    try:
        with folder.trained_on.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            if stored["format"] != FORMAT:
                raise UserError(f"{folder.trained_on} has format {stored['format']}. Upgrade seq2lab.")
            own, inherited = (stored[key].astype(np.uint64, casting="safe") for key in ("own", "inherited"))
            return own, Inherited(inherited, bool(stored["complete"]))
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise UserError(f"{folder.trained_on} is damaged. Restore it from a copy, or delete it.") from None
