"""A run's wandb folder: which W&B run it continues, and which of its logs wait for `wandb sync`."""

import json
import os
import re
import secrets
import shlex
from pathlib import Path
from typing import Any

import yaml

from seq2lab.core.commands import command
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.stored import write_stored

FORMAT = 1  # of run.json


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
    return {"id": new_id(), **asked, "asked": asked} | _agent_labels()


def new_id() -> str:
    return secrets.token_hex(6)


def record_identity(folder: RunFolder, identity: dict[str, Any], run: Any) -> None:
    """Complete it from W&B's `run`, and store it. An agent chooses the id, project and entity itself."""
    identity |= {"id": run.id, "project": run.project}
    # `wandb sync` uploads logs in order only if they name the same entity, or all name none.
    if run.offline or not waiting_logs(folder.wandb):
        identity["entity"] = run.entity or None
    write_stored(folder.wandb / "run.json", FORMAT, identity | _place(folder))


def variant(name: str) -> str:
    """A job's name without its seed: "attention=dot seed=2" gives "attention=dot"."""
    return re.sub(r"(^|\s+)seed=\S+", "", name).strip() or "base"


def waiting_logs(folder: Path) -> list[Path]:
    """The offline logs below `folder` that `wandb sync` has not uploaded."""
    logs = folder.glob("**/offline-run-*/*.wandb")
    return [log for log in logs if not log.with_suffix(".wandb.synced").exists()]


def leave_for_sync(online_log: Path) -> None:
    """`wandb sync` takes a log for uploaded, unless the name of its folder says that it is offline."""
    online_log.rename(online_log.with_name(f"offline-{online_log.name}"))


def sync_command(folder: Path) -> str | None:
    """One command that uploads the offline runs below `folder`, or None if none is waiting.

    `wandb sync` does not search a tree, so it is given each `wandb` folder. There it finds every start of a
    resumed run, and skips those that were online or are uploaded.
    """
    folder = folder.absolute()
    waiting = sorted({log.parents[1] for log in waiting_logs(folder)})
    if not waiting:
        return None
    # A pattern keeps a sweep's command to one line. It needs a POSIX shell, and misses hidden folders.
    in_jobs = all(path.parents[1] == folder and not path.parent.name.startswith(".") for path in waiting)
    if len(waiting) > 1 and in_jobs and os.name != "nt":
        return f"{command('wandb', 'sync')} {shlex.quote(str(folder))}/*/wandb"
    return command("wandb", "sync", *waiting)


def _place(folder: RunFolder) -> dict[str, Any]:
    """A copy changes both. A move keeps the inode, and mounting a disk again keeps the path."""
    return {"path": str(folder.path.resolve()), "inode": folder.path.stat().st_ino}


def _agent_labels() -> dict[str, str]:
    """The name and group of a run that `wandb agent` has started, and that may be resumed without it."""
    sweep, file = os.environ.get("WANDB_SWEEP_ID"), os.environ.get("WANDB_SWEEP_PARAM_PATH")
    if not (sweep and file):
        return {}
    swept = yaml.safe_load(Path(file).read_text(encoding="locale"))  # as the agent writes it
    name = " ".join(_word(key, entry["value"]) for key, entry in swept.items() if key != "wandb_version")
    return {"group": f"sweep-{sweep}"} | ({"name": name} if name else {})


def _word(key: str, value: object) -> str:
    short = key.lstrip("+").removeprefix("model/").removeprefix("model.")
    return f"{short}={value:.4g}" if isinstance(value, float) else f"{short}={value}"
