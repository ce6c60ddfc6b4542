"""Getting finished work to W&B: a sweep's offline runs, and a comparison."""

import os
import secrets
import shlex
import time
from pathlib import Path
from typing import Any

from seq2lab.commands import command
from seq2lab.errors import UserError
from seq2lab.tracking.wandb_run import WandbRun, WandbSettings

UPLOAD_SECONDS = 600.0  # a model is large, and no training waits for it


def sync_command(folder: Path) -> str | None:
    """One command that uploads the offline runs below `folder`, or None if none is waiting.

    `wandb sync` does not search a tree, so it is given each `wandb` folder. There it finds every start of a
    resumed run, and skips those that were online or are uploaded.
    """
    folder = folder.absolute()
    logs = folder.glob("**/wandb/offline-run-*/*.wandb")
    waiting = sorted({log.parents[1] for log in logs if not log.with_suffix(".wandb.synced").exists()})
    if not waiting:
        return None
    # A pattern keeps a sweep's command to one line. It needs a POSIX shell, and misses hidden folders.
    in_jobs = all(path.parents[1] == folder and not path.parent.name.startswith(".") for path in waiting)
    if len(waiting) > 1 and in_jobs and os.name != "nt":
        return f"{command('wandb', 'sync')} {shlex.quote(str(folder))}/*/wandb"
    return command("wandb", "sync", *waiting)


def log_comparison(
    *,
    name: str,
    group: str | None,
    columns: list[str],
    rows: list[list[Any]],
    verdict: str,
    html: str | None,
    figures: list[Path],
    model: Path | None,
    entity: str | None,
    project: str | None,
) -> None:
    """Make one W&B run of a comparison, online or offline as a training run would be."""
    for path in [*figures, *([model] if model else [])]:
        if not path.exists():
            raise UserError(f"{path} does not exist, so it cannot go to W&B. Restore it, or leave it out.")
    stamp = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"
    problems: list[str] = []
    run = WandbRun(
        WandbSettings(entity=entity, project=project),
        folder=Path(os.environ.get("WANDB_DIR", ""), "wandb", "comparisons", stamp),
        name=name,
        config={"variant": "comparison"},
        default_group=group,
        job_type="comparison",
        on_failure=problems.append,
    )
    run.send(
        "comparison",
        columns=columns,
        rows=rows,
        html=html,
        figures=[str(path.resolve()) for path in figures],
        model=model and str(model.resolve()),
    )
    run.finish({"comparison/verdict": verdict}, exit_code=0, seconds=UPLOAD_SECONDS)
    if problems:
        raise UserError(problems[0])
