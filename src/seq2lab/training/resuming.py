"""What a checkpoint records of its run, and which changes a resumed run must refuse."""

from typing import Any

from seq2lab.config.schema import Settings
from seq2lab.data.prepare import Prepared
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.store import Spec
from seq2lab.training.schedule import Schedule
from seq2lab.training.schedulers import plateau_class

# The facts that cannot change, each with the words for it.
FIXED = {
    "corpus_hash": "The corpus has changed",
    "network": "The model's settings have changed",
    "seed": "The seed has changed",
    "select_by": "validation.select_by, by default the first of task.metrics, has changed",
    "group_references": "data.group_references has changed",
    "epoch_limits": "trainer.limit_train_batches or trainer.overfit_batches has changed",
    "optimizer": "The optimizer, or a setting of it that its scheduler has stored, has changed",
    "scheduler": "The scheduler, or a setting that it has stored, has changed",
    "pairs_per_step": "Batch size × accumulation × devices has gone from {} to {}",
    "backbone": "The backbone's files have changed",
    "max_source_tokens": "data.max_source_tokens has gone from {} to {}",
}


def checkpoint_facts(settings: Settings, corpus: Prepared, schedule: Schedule, spec: Spec) -> dict[str, Any]:
    trainer, flags = settings.trainer, settings.trainer.flags
    pairs, tokens, shares = trainer.step_size
    sections = {"optimizer": settings.optimizer, "scheduler": settings.scheduler}
    # A scheduler that `_target_` names keeps rates in its own state. Under ours, only the choice is fixed.
    if "name" in settings.scheduler or plateau_class(settings.scheduler):
        sections = {key: section.get("name") or section["_target_"] for key, section in sections.items()}
    return sections | {
        "corpus_hash": corpus.corpus_hash,
        "tokenizers": [each.model for each in corpus.tokenizers if each],
        "max_source_tokens": settings.corpus.max_source_tokens,
        "network": settings.network,
        "seed": settings.seed,
        "select_by": settings.select_by,
        "group_references": settings.corpus.group_references,
        "pairs_per_step": pairs * shares if pairs else f"{tokens} tokens × {shares}",
        "backbone": spec.source.backbone,
        "total_steps": schedule.total_steps,
        "epoch_limits": [flags.get("limit_train_batches"), flags.get("overfit_batches")],
        "stopping": [schedule.total_steps, trainer.patience, flags.get("max_time"), settings.callbacks],
    }


def refuse_changes(
    checkpoint: dict[str, Any], now: dict[str, Any], folder: RunFolder, fine_tunes: bool
) -> None:
    saved, step, total = checkpoint["seq2lab"], checkpoint["global_step"], now["total_steps"]
    for name, cause in FIXED.items():
        if saved.get(name) != now[name]:
            cause = cause.format(saved.get(name), now[name])
            if name == "corpus_hash" and fine_tunes and not folder.trained_on.exists():
                cause += f", or {folder.trained_on} has been removed,"
            raise UserError(
                f"{cause} since this run began, so it cannot resume. "
                f"Undo the change, or start a new run from its model with init_from={folder.path}"
            )
    if total <= step and total != saved["total_steps"]:
        raise UserError(
            f"This run is at step {step:,}, so it cannot end at step {total:,}. "
            "trainer.max_steps and trainer.max_epochs count from the run's beginning."
        )
