"""What a run starts from: nothing, another run's model, or its own checkpoint."""

import logging
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seq2lab.config.job import Job
from seq2lab.config.schema import Settings
from seq2lab.data.overlap import Hashes
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.tokenizer import EOS, Tokenizer
from seq2lab.errors import UserError
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.trained_on import Inherited, as_begun, from_parent, write_trained_on
from seq2lab.store import Model, load_model, new_model
from seq2lab.training.checkpoints import read_checkpoint, set_position
from seq2lab.training.distributed import gather, on_rank_zero, rank
from seq2lab.training.identity import record_identity
from seq2lab.training.model_spec import model_spec
from seq2lab.training.schedule import Schedule
from seq2lab.training.schedulers import plateau_class

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """A run as it stands before its next step."""

    corpus: Prepared
    model: Model
    schedule: Schedule
    checkpoint: dict[str, Any]  # for Lightning to restore; empty at the first step
    facts: dict[str, Any]  # what checkpoints keep, to check and to rebuild this start

    @property
    def step(self) -> int:
        return self.checkpoint.get("global_step", 0)

    @property
    def saved(self) -> dict[str, Any]:
        """The `facts` of the checkpoint."""
        return self.checkpoint.get("seq2lab", {})

    @property
    def is_lengthened(self) -> bool:
        return bool(self.checkpoint) and self.schedule.total_steps > self.saved["total_steps"]

    @property
    def was_stopped_by_a_callback(self) -> bool:
        """Such a run goes on only under other rules for stopping."""
        return self.saved.get("has_ended", False) and self.saved["stopping"] == self.facts["stopping"]


def begin(job: Job, settings: Settings, folder: RunFolder) -> Start:
    """A new run writes its config at once, to be resumable. A resumed one waits until its changes pass."""
    is_trial = settings.trainer.is_trial
    if is_trial and job.resuming and not job.continues:
        raise UserError("trainer.fast_dev_run tries out a new run. Leave out resume=.")
    if not job.resuming and not is_trial:
        on_rank_zero(lambda: folder.write_config(job.config))
    try:
        if not all(gather(folder.path.exists())):
            raise UserError(f"Not every node sees {folder.path}. Put hydra.run.dir on a shared file system.")
        # Rank 0 goes first, and leaves the prepared corpus in the cache for the others.
        start = _starting_point(job, settings, folder) if rank() == 0 else None
        first_hash = gather(start and start.corpus.corpus_hash)[0]
        start = start or _starting_point(job, settings, folder)
        if start.corpus.corpus_hash != first_hash:
            raise UserError("The nodes have different corpora under the same name. Give all the same files.")
    except UserError:
        if rank() == 0 and not job.resuming:  # the corrected command may use the same folder
            folder.config.unlink(missing_ok=True)
            (folder.path / slurm.MARK).unlink(missing_ok=True)
        raise
    if not is_trial:
        start.facts["model_code"] = on_rank_zero(lambda: record_identity(folder, job.config, settings, start))
    if job.resuming:
        on_rank_zero(lambda: folder.write_config(job.config))
    log.info("\n".join([*start.corpus.report, *[f"Run folder: {folder.path}"] * (not is_trial)]))
    return start


def _starting_point(job: Job, settings: Settings, folder: RunFolder) -> Start:
    if folder.has_lost_checkpoint():
        raise UserError(
            f"{folder.checkpoint} is gone, and starting again would overwrite the run's model. "
            f"Restore it, or start a new run from that model with init_from={folder.path}"
        )
    checkpoint = read_checkpoint(folder.checkpoint) if folder.checkpoint.exists() else {}
    earlier = load_model(Path(settings.init_from)) if settings.init_from and not checkpoint else None
    inherited = as_begun(folder, settings.init_from) if checkpoint else from_parent(settings.init_from)
    if checkpoint:
        corpus = _corpus_of(checkpoint["seq2lab"], settings, inherited.hashes)
    elif earlier:
        tokenizers = earlier.source_tokenizer, earlier.target_tokenizer
        corpus = prepare(settings.corpus, settings.tokenizer, tokenizers, inherited.hashes)
    else:
        corpus = prepare(settings.corpus, settings.tokenizer)

    for pairs in corpus.sets.values() if settings.validation.check_metrics else ():
        settings.scorer(pairs).refuse_unsuitable("'task.metrics=[accuracy,error_rate]'")
    schedule = Schedule.create(settings.trainer, len(corpus.train_source))
    facts = {
        "corpus_hash": corpus.corpus_hash,
        "tokenizers": [corpus.source_tokenizer.model, corpus.target_tokenizer.model],
        "network": settings.network,
        "seed": settings.seed,
        "select_by": settings.select_by,
        "group_references": settings.corpus.group_references,
        "pairs_per_step": settings.trainer.pairs_per_step,
        "total_steps": schedule.total_steps,
        "epoch_limits": [
            settings.trainer.flags.get(name) for name in ("limit_train_batches", "overfit_batches")
        ],
        "optimizer": _what_is_fixed(settings.optimizer, settings),
        "scheduler": _what_is_fixed(settings.scheduler, settings),
        "stopping": [
            schedule.total_steps,
            settings.trainer.patience,
            settings.trainer.flags.get("max_time"),
            settings.callbacks,
        ],
        # In W&B, a job of a multirun keeps these when it is resumed alone.
        **{key: checkpoint.get("seq2lab", {}).get(key, getattr(job, key)) for key in ("name", "group")},
    }
    if checkpoint:
        _refuse_changes(checkpoint["seq2lab"], facts, folder, bool(settings.init_from))
        _refuse_shortening(checkpoint, schedule)
        set_position(checkpoint, schedule.steps_per_epoch, settings.trainer.accumulate_grad_batches)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(settings.seed)
    model = new_model(model_spec(settings, corpus), corpus.source_tokenizer, corpus.target_tokenizer)
    if earlier:
        model.network.load_state_dict(earlier.network.state_dict())
        before, now = ((each.spec.source_lang, each.spec.target_lang) for each in (earlier, model))
        log.info("Fine-tuning a %s to %s model on %s to %s.", *before, *now)
    else:
        model.network.output.init_bias_from_counts(_target_counts(corpus))
    if settings.init_from:
        corpus = _with_what_was_seen(corpus, inherited)
    if not settings.trainer.is_trial:
        write_trained_on(folder, corpus.trained_on, inherited)
    return Start(corpus, model, schedule, checkpoint, facts)


def _with_what_was_seen(corpus: Prepared, inherited: Inherited) -> Prepared:
    """Add to the report and the counts how many held-out pairs the model of init_from has trained on."""
    lines = [
        f"The model of init_from has trained on {count:,} of the {len(corpus.sets[name]):,} pairs in {name}, "
        "or on a side of them, so the score there is too high."
        for name, count in corpus.seen_earlier.items()
        if count
    ]
    if not inherited.complete:
        lines.append(
            "It is unknown whether the model of init_from has trained on the validation or test sentences: "
            "it, or a model before it, has no trained_on.npz in its run folder."
        )
    counts = {"seen_earlier": corpus.seen_earlier, "seen_earlier_is_complete": inherited.complete}
    return replace(corpus, report=corpus.report + lines, counts=corpus.counts | counts)


def _corpus_of(saved: dict[str, Any], settings: Settings, earlier: Hashes) -> Prepared:
    """The corpus under the checkpoint's tokenizers: as a rule, what the first start left in the cache."""
    if not settings.init_from:
        corpus = prepare(settings.corpus, settings.tokenizer)
        if [corpus.source_tokenizer.model, corpus.target_tokenizer.model] == saved["tokenizers"]:
            return corpus
    source, target = map(Tokenizer, saved["tokenizers"])
    return prepare(settings.corpus, settings.tokenizer, (source, target), earlier)


def _what_is_fixed(section: dict[str, Any], settings: Settings) -> Any:
    """A scheduler that `_target_` names keeps rates in its own state, so no setting can change beneath it."""
    if "name" in settings.scheduler or plateau_class(settings.scheduler):
        return section.get("name") or section["_target_"]
    return section


def _refuse_changes(saved: dict[str, Any], now: dict[str, Any], folder: RunFolder, fine_tunes: bool) -> None:
    causes = {
        "corpus_hash": "The corpus has changed",
        "network": "The model's settings have changed",
        "seed": "The seed has changed",
        "select_by": "validation.select_by, by default the first of task.metrics, has changed",
        "group_references": "data.group_references has changed",
        "epoch_limits": "trainer.limit_train_batches or trainer.overfit_batches has changed",
        "optimizer": "The optimizer, or a setting of it that its scheduler has stored, has changed",
        "scheduler": "The scheduler, or a setting that it has stored, has changed",
        "pairs_per_step": f"Batch size × accumulation × devices has gone from {saved.get('pairs_per_step')} "
        f"to {now['pairs_per_step']}",
    }
    if fine_tunes and not folder.trained_on.exists():
        causes["corpus_hash"] = f"The corpus has changed, or {folder.trained_on} has been removed,"
    saved = {"select_by": "bleu", "group_references": False} | saved  # as in earlier checkpoints
    for name, cause in causes.items():
        if saved.get(name) != now[name]:
            raise UserError(
                f"{cause} since this run began, so it cannot resume. "
                f"Undo the change, or start a new run from its model with init_from={folder.path}"
            )


def _refuse_shortening(checkpoint: dict[str, Any], schedule: Schedule) -> None:
    step, total = checkpoint["global_step"], schedule.total_steps
    if total <= step and total != checkpoint["seq2lab"]["total_steps"]:
        raise UserError(
            f"This run is at step {step:,}, so it cannot end at step {total:,}. "
            "trainer.max_steps and trainer.max_epochs count from the run's beginning."
        )


def _target_counts(corpus: Prepared) -> torch.Tensor:
    counts = np.zeros(len(corpus.target_tokenizer))
    np.add.at(counts, corpus.train_target.tokens, 1)  # bincount would copy the whole corpus
    counts[EOS] = len(corpus.train_target)
    return torch.from_numpy(counts)
