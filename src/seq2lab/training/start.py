"""What a run starts from: nothing, another run's model, or its own checkpoint."""

import logging
import random
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seq2lab.accelerate import speed_up
from seq2lab.config.job import Job
from seq2lab.config.schema import Settings, read_settings
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.tokenizer import EOS
from seq2lab.errors import UserError
from seq2lab.runs import slurm
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.kept_pairs import SETS, pairs_kept
from seq2lab.runs.trained_on import Inherited, as_begun, from_parent, write_trained_on
from seq2lab.sources.backbone import Backbone, find_backbone
from seq2lab.sources.pictures import PictureSource
from seq2lab.store import BACKBONE, SPEC, Model, Spec, load_model, new_model, read_spec, write_spec
from seq2lab.training.checkpoints import read_checkpoint, set_position
from seq2lab.training.distributed import gather, on_rank_zero, rank
from seq2lab.training.identity import record_identity
from seq2lab.training.model_spec import model_spec, pretrained_encoder
from seq2lab.training.resuming import checkpoint_facts, refuse_changes, resumed_corpus
from seq2lab.training.schedule import Schedule
from seq2lab.training.validation_budget import affordable_sources, validated_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    """A run as it stands before its next step."""

    config: dict[str, Any]  # as config.yaml has it
    settings: Settings
    folder: RunFolder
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
    def validated(self) -> list[int]:
        """The indices of the pairs that validations score during training."""
        return validated_rows(self.corpus.valid, self.facts["validation_sources"])

    @property
    def was_stopped_by_a_callback(self) -> bool:
        """Such a run goes on only under other rules for stopping."""
        return self.saved.get("has_ended", False) and self.saved["stopping"] == self.facts["stopping"]


def begin(job: Job, accelerator: str) -> Start:
    """A new run writes its config at once, to be resumable. A resumed one waits until its changes pass."""
    settings, folder = read_settings(job.config), RunFolder(Path(job.folder))
    is_trial = settings.trainer.is_trial
    if is_trial and job.resuming and not job.continues:
        raise UserError("trainer.fast_dev_run tries out a new run. Leave out resume=.")
    data = {"name": job.config["data"]["name"], **asdict(settings.corpus)}  # with absolute paths
    del data["source_kind"]
    try:
        with nullcontext(data) if is_trial else pairs_kept(data, folder.path) as data:
            job = replace(job, config=job.config | {"data": data})
            paths = {name: value for name, value in data.items() if name in SETS.values()}
            settings = replace(settings, corpus=replace(settings.corpus, **paths))
            if not job.resuming and not is_trial:
                on_rank_zero(lambda: folder.write_config(job.config))
            start = _shared_starting_point(job, settings, folder, accelerator)
    except UserError:
        if rank() == 0 and not job.resuming:  # the corrected command may use the same folder
            folder.config.unlink(missing_ok=True)
            (folder.path / slurm.MARK).unlink(missing_ok=True)
        raise
    if not is_trial:
        start.facts["model_code"] = on_rank_zero(lambda: record_identity(start))
    if job.resuming:
        on_rank_zero(lambda: _store_changes(start))
    log.info("\n".join(start.corpus.report))
    if not is_trial:
        log.info("Run folder: %s", folder.path)
    return start


def _shared_starting_point(job: Job, settings: Settings, folder: RunFolder, accelerator: str) -> Start:
    """Rank 0 goes first, and leaves the prepared corpus in the cache for the others."""
    if not all(gather(folder.path.exists())):
        raise UserError(f"Not every node sees {folder.path}. Put hydra.run.dir on a shared file system.")
    start = _starting_point(job, settings, folder, accelerator) if rank() == 0 else None
    first_hash = gather(start and start.corpus.corpus_hash)[0]
    start = start or _starting_point(job, settings, folder, accelerator)
    if start.corpus.corpus_hash != first_hash:
        raise UserError("The nodes have different corpora under the same name. Give all the same files.")
    return start


def _starting_point(job: Job, settings: Settings, folder: RunFolder, accelerator: str) -> Start:
    if folder.has_lost_checkpoint():
        raise UserError(
            f"{folder.checkpoint} is gone, and starting again would overwrite the run's model. "
            f"Restore it, or start a new run from that model with init_from={folder.path}"
        )
    checkpoint = read_checkpoint(folder.checkpoint) if folder.checkpoint.exists() else {}
    earlier = load_model(Path(settings.init_from)) if settings.init_from and not checkpoint else None
    inherited = as_begun(folder, settings.init_from) if checkpoint else from_parent(settings.init_from)
    backbone = _backbone(settings, folder, checkpoint.get("seq2lab", {}).get("backbone"), earlier)
    if checkpoint:
        corpus = resumed_corpus(checkpoint["seq2lab"], job, settings, inherited.hashes)
    elif earlier:
        corpus = prepare(settings.corpus, settings.tokenizer, earlier.tokenizers, inherited.hashes)
    else:
        corpus = prepare(settings.corpus, settings.tokenizer)

    remedy = "'task.metrics=[accuracy,error_rate]'"
    if settings.task.source == "pictures":
        remedy = "more pictures to validate and test on, or 'task.metrics=[chrf]'"
    for name, pairs in corpus.sets.items() if settings.validation.check_metrics else ():
        settings.scorer(pairs, name in corpus.grouped).refuse_unsuitable(remedy)
    schedule = Schedule.create(settings.trainer, corpus.train_target.lengths)
    reader = corpus.source_tokenizer or backbone
    spec = model_spec(settings, corpus, reader, _stored_spec(folder) if checkpoint else None)
    facts = checkpoint_facts(settings, corpus, schedule, spec) | {"name": job.name, "group": job.group}
    facts["validation_sources"] = affordable_sources(settings, schedule, len(corpus.train_source))
    if checkpoint:
        refuse_changes(checkpoint, facts, folder)
        saved, patience = checkpoint["seq2lab"], checkpoint["callbacks"]["Patience"]
        facts |= {key: saved[key] for key in ("name", "group")}  # a job keeps them in W&B when resumed alone
        facts["validation_sources"] = saved.get("validation_sources")  # or its scores could not be compared
        is_lengthened = schedule.total_steps > saved["total_steps"]
        if is_lengthened and patience["waited"] >= (settings.trainer.patience or 0):
            patience["waited"] = 0  # a run that had stopped early, and is lengthened, gets its patience anew
        set_position(checkpoint, schedule.steps_per_epoch, settings.trainer.accumulate_grad_batches)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(settings.seed)
    model = new_model(spec, reader, corpus.target_tokenizer)
    if isinstance(model.source, PictureSource):
        model.source.device = torch.device(accelerator)
        model.source.fill_cache(corpus.pictures)
    if earlier:
        model.network.load_state_dict(earlier.network.state_dict())
        before, now = ((each.spec.source_lang, each.spec.target_lang) for each in (earlier, model))
        if settings.corpus.source_kind == "sentences":
            log.info("Fine-tuning a %s to %s model on %s to %s.", *before, *now)
    else:
        model.network.output.init_bias_from_counts(_target_counts(corpus))
    if settings.init_from:
        corpus = _with_what_was_seen(corpus, inherited)
    if not settings.trainer.is_trial:
        write_trained_on(folder, corpus.trained_on, inherited)
    return Start(job.config, settings, folder, corpus, model, schedule, checkpoint, facts)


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


def _backbone(
    settings: Settings, folder: RunFolder, stored: str | None, earlier: Model | None
) -> Backbone | None:
    """That of a pretrained encoder. Once a model has a copy of it, the name is not looked up again."""
    if not (encoder := pretrained_encoder(settings)):
        return None
    if earlier and isinstance(earlier.reader, Backbone):
        return earlier.reader
    has_a_copy = stored and (folder.model / SPEC).is_file()
    return Backbone(
        folder.model / BACKBONE if has_a_copy else find_backbone(encoder.backbone), speed_up, stored
    )


def _stored_spec(folder: RunFolder) -> Spec | None:
    """None if the run has saved no model yet. A damaged one is reported when the model is loaded."""
    with suppress(OSError, ValueError):
        return read_spec(folder.model)
    return None


def _store_changes(start: Start) -> None:
    """The best model gets the new settings of the search even if no better one replaces it."""
    start.folder.write_config(start.config)
    if (stored := _stored_spec(start.folder)) and stored.search != start.model.spec.search:
        write_spec(replace(stored, search=start.model.spec.search), start.folder.model)


def _target_counts(corpus: Prepared) -> torch.Tensor:
    counts = np.zeros(len(corpus.target_tokenizer))
    np.add.at(counts, corpus.train_target.tokens, 1)  # bincount would copy the whole corpus
    counts[EOS] = len(corpus.train_target)
    return torch.from_numpy(counts)
