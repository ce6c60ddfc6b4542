"""What a checkpoint records of its run, and which changes a resumed run must refuse."""

from typing import Any

from seq2lab import __version__
from seq2lab.config.description import overrides_for
from seq2lab.config.job import Job
from seq2lab.config.schema import RunPlan
from seq2lab.core.commands import command
from seq2lab.data.compression import on_disk
from seq2lab.data.overlap import Hashes
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.pretrained_tokenizer import load_tokenizer
from seq2lab.errors import UserError
from seq2lab.inference.store import Spec
from seq2lab.runs.folder import RunFolder
from seq2lab.training.checkpoints import Checkpoint, Facts
from seq2lab.training.optimizers import plateau_class
from seq2lab.training.schedule import Schedule, affordable_sources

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


def checkpoint_facts(job: Job, plan: RunPlan, corpus: Prepared, schedule: Schedule, spec: Spec) -> Facts:
    trainer, flags = plan.trainer, plan.trainer.flags
    pairs, tokens, shares = trainer.step_size
    sections: list[Any] = [plan.optimizer, plan.scheduler]
    # A scheduler that `_target_` names keeps rates in its own state. Under ours, only the choice is fixed.
    if "name" in plan.scheduler or plateau_class(plan.scheduler):
        sections = [section.get("name") or section["_target_"] for section in sections]
    return Facts(
        release=__version__,
        model_code=None,
        name=job.name,
        group=job.group,
        corpus_hash=corpus.corpus_hash,
        tokenizers=[each.model for each in corpus.tokenizers if each],
        max_source_tokens=plan.corpus.max_source_tokens,
        group_references=plan.corpus.group_references,
        network=plan.network,
        backbone=spec.source.backbone,
        seed=plan.seed,
        optimizer=sections[0],
        scheduler=sections[1],
        pairs_per_step=pairs * shares if pairs else f"{tokens} tokens × {shares}",
        total_steps=schedule.total_steps,
        epoch_limits=[flags.get("limit_train_batches"), flags.get("overfit_batches")],
        stopping=[schedule.total_steps, trainer.patience, flags.get("max_time"), plan.callbacks],
        select_by=plan.select_by,
        validation_sources=affordable_sources(plan, schedule, len(corpus.train_source)),
    )


def resumed_corpus(saved: Facts, folder: RunFolder, plan: RunPlan, earlier: Hashes) -> Prepared:
    """The run's corpus, or a refusal. Another release may have read other pairs from the same files."""
    same_release = saved.release == __version__
    are_there = all(on_disk(path).exists() for paths in plan.corpus.files().values() for path in paths)
    try:
        corpus = _with_saved_tokenizers(saved, plan, earlier)
    except UserError as error:
        if same_release or not are_there:
            raise
        raise UserError(
            f"{error}\nAnother release began this run, and may have read the corpus otherwise. It can go on "
            "exactly only with the same pairs. If a setting gives those, add it to resume=. If not, add the "
            f"right one to this command, which starts a new run from its model: {_fine_tuning(plan, folder)}"
        ) from None
    if corpus.corpus_hash == saved.corpus_hash:
        return corpus
    cause = "A corpus, a tag or a share has changed" if any(plan.corpus.members) else "The corpus has changed"
    if plan.init_from and not folder.trained_on.exists():
        cause += f", or {folder.trained_on} has been removed,"
    cause += " since this run began"
    if not same_release:
        cause += ", or the release that began it read other pairs from the same files"
    raise UserError(
        "\n".join([f"{cause}, so it cannot go on exactly.", *plan.corpus.describe()])
        + f"\nUndo any change, or start a new run from its model with: {_fine_tuning(plan, folder)}"
    )


def _with_saved_tokenizers(saved: Facts, plan: RunPlan, earlier: Hashes) -> Prepared:
    """As a rule, this is what the first start left in the cache."""
    if not plan.init_from or plan.init_vocabulary == "new":
        corpus = prepare(plan.corpus, plan.tokenizer, None, earlier)
        if [each.model for each in corpus.tokenizers if each] == saved.tokenizers:
            return corpus
    *source, target = map(load_tokenizer, saved.tokenizers)
    return prepare(plan.corpus, plan.tokenizer, (source[0] if source else None, target), earlier)


def _fine_tuning(plan: RunPlan, folder: RunFolder) -> str:
    """The command for a new run with the settings of this one, from its model."""
    return command("seq2lab", "train", *overrides_for(plan.config | {"init_from": str(folder.path)}))


def refuse_changes(checkpoint: Checkpoint, now: Facts, folder: RunFolder) -> None:
    saved, step, total = checkpoint.facts, checkpoint.step, now.total_steps
    for name, cause in FIXED.items():
        if getattr(saved, name) != getattr(now, name):
            cause = cause.format(getattr(saved, name), getattr(now, name))
            raise UserError(
                f"{cause} since this run began, so it cannot resume. "
                f"Undo the change, or start a new run from its model with init_from={folder.path}"
            )
    if total <= step and total != saved.total_steps:
        raise UserError(
            f"This run is at step {step:,}, so it cannot end at step {total:,}. "
            "trainer.max_steps and trainer.max_epochs count from the run's beginning."
        )
