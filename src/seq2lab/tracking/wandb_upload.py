"""Getting finished work to W&B: a sweep's offline runs, and a comparison."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from seq2lab.commands import command
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder, new_folder_name
from seq2lab.tracking.privacy import Privacy
from seq2lab.tracking.wandb_delivery import waiting_logs
from seq2lab.tracking.wandb_run import WandbRun, WandbSettings

UPLOAD_SECONDS = 600.0  # a model is large, and no training waits for it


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


def log_comparison(
    *,
    runs: list[Path],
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
    """Make one W&B run of a comparison, under the rules of a training run.

    `runs` are the folders of all the jobs that it mentions, and each of `rows` begins with a variant's name.
    """
    for path in [*figures, *([model] if model else [])]:
        if not path.exists():
            raise UserError(f"{path} does not exist, so it cannot go to W&B. Restore it, or leave it out.")
    privacy = Privacy({folder: _config_if_finished(RunFolder(folder)) for folder in runs})
    stamp = new_folder_name()
    problems: list[str] = []
    run = WandbRun(
        WandbSettings(entity=entity, project=project),
        folder=Path(os.environ.get("WANDB_DIR", ""), "wandb", "comparisons", stamp),
        name=name,
        config={},
        default_group=group,
        job_type="comparison",
        privacy=privacy,
        on_failure=problems.append,
    )
    public_rows = [[privacy.name(label), *numbers] for label, *numbers in rows]
    run.send("row", private=False, tables={"comparison/table": (columns, public_rows)})
    if public_rows != rows:
        run.send("row", private=True, tables={"comparison/table": (columns, rows)})

    # All that follows shows the variants' names.
    private = public_rows != rows or not privacy.text_is_public
    run.send(
        "summary", private=private or not privacy.allows(verdict), values={"comparison/verdict": verdict}
    )
    if html:
        run.send("row", private=private or not privacy.allows(html), pages={"comparison/page": html})
    if figures:
        pictures = [(str(path.resolve()), path.stem) for path in figures]
        run.send("row", private=private, images={"comparison/figures": pictures})
    if model:
        stem = re.sub(r"[^\w.-]+", "-", group or name, flags=re.ASCII)[:100]
        private = not privacy.allows(group or name)
        run.send("model", private=private, name=f"{stem}-model".lstrip("-"), folder=str(model.resolve()))
    run.finish({}, exit_code=0, seconds=UPLOAD_SECONDS)
    if problems:
        raise UserError(problems[0])


def _config_if_finished(folder: RunFolder) -> dict[str, Any]:
    """A comparison quotes the error of a failed job, which may hold anything. An empty config is private."""
    return folder.read_config() if folder.is_finished else {}
