"""A run's or a sweep's folder may be a stranger's. Two things in one are safe only if the user trusts it."""

import os
from importlib.metadata import version
from pathlib import Path

from packaging.version import Version

from seq2lab.errors import UserError

TRUST = "trust=true"  # how the user vouches for a folder. No run stores it
_REMEDY = f"If the folder is yours, or you trust its maker, add {TRUST}"
# W&B leaves this absolute link, which leads out once a run is moved. No later start writes through it.
_WANDB_LOG = "wandb/*run-*/logs/debug-core.log"


def refuse_links_out(folder: Path) -> None:
    """seq2lab, Lightning and the loggers all write through links, so any link counts, at any depth."""

    def unlisted(error: OSError) -> None:
        if os.path.lexists(error.filename):
            raise error

    for parent, folders, files in os.walk(folder, onerror=unlisted):
        for name in (*folders, *files):
            if not Path(parent, name).match(_WANDB_LOG):
                refuse_outside(Path(parent, name), folder)


def refuse_outside(path: Path, folder: Path) -> None:
    if not is_inside(path, folder):
        target = os.path.realpath(path)
        raise UserError(f"{path} leads out of {folder}, so training could overwrite {target}. {_REMEDY}")


def is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def refuse_unsafe_checkpoint(checkpoint: Path) -> None:
    if checkpoint.exists() and checkpoints_need_trust():
        raise UserError(
            f"Under torch before 2.10, a crafted {checkpoint} could run code (CVE-2026-24747). "
            f"{_REMEDY}, or else upgrade torch."
        )


def checkpoints_need_trust() -> bool:
    """Whether this torch can be attacked even when it loads with `weights_only`."""
    return Version(version("torch")) < Version("2.10")
