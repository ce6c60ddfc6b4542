"""Logging a comparison to W&B."""

import io
import os
import re
from pathlib import Path
from typing import Any

from seq2lab.errors import UserError
from seq2lab.report.comparison.tables import Record, all_jobs, figures_table
from seq2lab.runs.folder import RunFolder, new_folder_name
from seq2lab.runs.typed import read_typed
from seq2lab.tracking.privacy import Privacy
from seq2lab.tracking.wandb_run import WandbRun, WandbSettings
from seq2lab.tracking.wandb_session import images, table

UPLOAD_SECONDS = 600.0  # a model is large, and no training waits for it


def log_comparison(
    record: Record, settings: WandbSettings, html: str | None, figures: dict[str, bytes], with_model: bool
) -> None:
    """Make one W&B run of a comparison, under the rules of a training run. `figures` are PNG files."""
    best = (Path(each["best_run"], "model") for each in record["groups"] if each["label"] == record["best"])
    if (model := next(best) if with_model else None) and not model.exists():
        raise UserError(f"{model} does not exist, so it cannot go to W&B. Restore it, or leave it out.")
    jobs = [Path(job["folder"]) for job in all_jobs(record)]
    privacy, sweep = Privacy({path: _quotable(RunFolder(path)) for path in jobs}), record["sweep"]
    name, group = (f"{sweep['name']} comparison", sweep["group"]) if sweep else ("comparison", None)
    folder = RunFolder(Path(os.environ.get("WANDB_DIR", ""), "wandb", "comparisons", new_folder_name()))
    run = WandbRun(settings, folder, name, group, {}, privacy, (), "comparison", UPLOAD_SECONDS)
    import wandb  # only now, after the run has set its variables

    def log_model(into: Any) -> None:
        stem = re.sub(r"[^\w.-]+", "-", group or name, flags=re.ASCII)[:100]
        artifact = wandb.Artifact(f"{stem}-model".lstrip("-"), type="model")
        artifact.add_dir(str(model), skip_cache=True)
        into.log_artifact(artifact)
        if not into.offline:
            artifact.wait()  # Only this reports a refused upload.

    columns, rows = figures_table(record)
    public = [*map(privacy.key, columns)], [[privacy.name(label), *numbers] for label, *numbers in rows]
    run.write(lambda into: into.log({"comparison/table": table(*public)}))
    if public != (columns, rows):
        run.write(lambda into: into.log({"comparison/table": table(columns, rows)}), private=True)
    # All that follows shows the variants' names.
    private = public != (columns, rows) or not privacy.text_is_public
    verdict = " ".join([*record["verdict"], *record["notes"]])
    summary = {"comparison/verdict": verdict}
    run.write(lambda into: into.summary.update(summary), private or not privacy.allows(verdict))
    if html:  # `inject` would make the page fetch W&B's style sheet.
        page = wandb.Html(html, inject=False, data_is_not_path=True)
        run.write(lambda into: into.log({"comparison/page": page}), private or not privacy.allows(html))
    if figures:
        pictures = images([(io.BytesIO(png), caption) for caption, png in figures.items()])
        run.write(lambda into: into.log({"comparison/figures": pictures}), private)
    if model:
        run.write(log_model, private=not privacy.allows(group or name))
    run.finish({}, exit_code=0)
    if run.failure:
        raise UserError(run.failure)


def _quotable(job: RunFolder) -> dict[str, Any]:
    """The settings that a comparison may quote. A failed job's error may hold anything: {} is private."""
    if not job.is_finished:
        return {}
    typed = read_typed(job)
    return job.read_config() | {"experiment": (typed and typed.choices.get("experiment")) or "none"}
