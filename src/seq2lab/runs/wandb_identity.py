"""wandb/run.json: the W&B run that a folder continues. A copy, or a stranger's folder, continues none."""

import json
import os
import secrets
from typing import Any

from seq2lab.runs.folder import RunFolder
from seq2lab.runs.stored import write_stored

FORMAT = 1


def own_identity(folder: RunFolder) -> dict[str, Any]:
    """What run.json holds, if it was written in this very folder, which may have been moved since."""
    try:
        stored = json.loads((folder.wandb / "run.json").read_bytes())
        if "format" in stored:
            is_own = any(stored[key] == value for key, value in _place(folder).items())
        else:  # Up to 0.6.0, only W&B's own logs named the folder.
            path = os.fsencode(folder.wandb.resolve())
            is_own = any(b" " + path in log.read_bytes() for log in folder.wandb.glob("*/logs/debug.log"))
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    return stored if is_own else {}


def identity_for(folder: RunFolder, entity: str | None, project: str | None) -> dict[str, Any]:
    """The folder's own identity, or a new one if the settings now ask for another entity or project."""
    stored, asked = own_identity(folder), {"entity": entity, "project": project}
    before = stored.get("asked", asked)
    if stored and all(value in (before[key], stored[key]) for key, value in asked.items()):
        return stored | {"asked": asked}
    return {"id": new_id(), **asked, "asked": asked}


def new_id() -> str:
    return secrets.token_hex(6)


def write_identity(folder: RunFolder, identity: dict[str, Any]) -> None:
    folder.wandb.mkdir(parents=True, exist_ok=True)
    write_stored(folder.wandb / "run.json", FORMAT, identity | _place(folder))


def _place(folder: RunFolder) -> dict[str, Any]:
    """A copy changes both. A move keeps the inode, and mounting a disk again keeps the path."""
    return {"path": str(folder.path.resolve()), "inode": folder.path.stat().st_ino}
