"""What a checkpoint records of its run, and which changes a resumed run must refuse."""

from pathlib import Path
from typing import Any

from seq2lab import __version__
from seq2lab.commands import command
from seq2lab.config.description import overrides_for
from seq2lab.config.job import Job
from seq2lab.config.schema import Settings
from seq2lab.data.compression import on_disk
from seq2lab.data.overlap import Hashes
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.tokenizer import Tokenizer
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.store import Spec
from seq2lab.training.schedule import Schedule
from seq2lab.training.schedulers import plateau_class

# The facts that cannot change, each with the words for it.
FIXED = {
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
        "release": __version__,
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


def resumed_corpus(saved: dict[str, Any], job: Job, settings: Settings, earlier: Hashes) -> Prepared:
    """The run's corpus, or a refusal. Another release may have read other pairs from the same files."""
    folder, same_release = RunFolder(Path(job.folder)), saved.get("release") == __version__
    are_there = all(on_disk(path).exists() for paths in settings.corpus.files().values() for path in paths)
    try:
        corpus = _with_saved_tokenizers(saved, settings, earlier)
    except UserError as error:
        if same_release or not are_there:
            raise
        raise UserError(
            f"{error}\nAnother release began this run, and may have read the corpus otherwise. It can go on "
            "exactly only with the same pairs. If a setting gives those, add it to resume=. If not, add the "
            f"right one to this command, which starts a new run from its model: {_fine_tuning(job)}"
        ) from None
    if corpus.corpus_hash == saved["corpus_hash"]:
        return corpus
    cause = "The corpus has changed"
    if settings.init_from and not folder.trained_on.exists():
        cause += f", or {folder.trained_on} has been removed,"
    cause += " since this run began"
    if not same_release:
        cause += ", or the release that began it read other pairs from the same files"
    raise UserError(
        "\n".join([f"{cause}, so it cannot go on exactly.", *settings.corpus.describe()])
        + f"\nUndo any change, or start a new run from its model with: {_fine_tuning(job)}"
    )


def _with_saved_tokenizers(saved: dict[str, Any], settings: Settings, earlier: Hashes) -> Prepared:
    """As a rule, this is what the first start left in the cache."""
    if not settings.init_from:
        corpus = prepare(settings.corpus, settings.tokenizer)
        if [each.model for each in corpus.tokenizers if each] == saved["tokenizers"]:
            return corpus
    *source, target = map(Tokenizer, saved["tokenizers"])
    return prepare(settings.corpus, settings.tokenizer, (source[0] if source else None, target), earlier)


def _fine_tuning(job: Job) -> str:
    """The command for a new run with the settings of this one, from its model."""
    return command("seq2lab", "train", *overrides_for(job.config | {"init_from": job.folder}))


def refuse_changes(checkpoint: dict[str, Any], now: dict[str, Any], folder: RunFolder) -> None:
    saved, step, total = checkpoint["seq2lab"], checkpoint["global_step"], now["total_steps"]
    for name, cause in FIXED.items():
        if saved.get(name) != now[name]:
            cause = cause.format(saved.get(name), now[name])
            raise UserError(
                f"{cause} since this run began, so it cannot resume. "
                f"Undo the change, or start a new run from its model with init_from={folder.path}"
            )
    if total <= step and total != saved["total_steps"]:
        raise UserError(
            f"This run is at step {step:,}, so it cannot end at step {total:,}. "
            "trainer.max_steps and trainer.max_epochs count from the run's beginning."
        )
