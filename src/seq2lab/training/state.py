"""What a run starts from: nothing, another run's model, or its own checkpoint."""

import logging
import random
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch

from seq2lab.accelerate import speed_up
from seq2lab.config.job import Job
from seq2lab.config.schema import RunPlan
from seq2lab.data.lines import printable
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.tokenizer import EOS
from seq2lab.inference.store import BACKBONE, SPEC, Model, Spec, new_model, read_spec
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.trained_on import Inherited, as_begun, from_parent
from seq2lab.sources import Reader
from seq2lab.sources.backbone import Backbone, find_backbone
from seq2lab.training.checkpoints import Checkpoint, Facts, read_checkpoint
from seq2lab.training.lightning_compat import set_position
from seq2lab.training.model_spec import model_spec, pretrained_encoder
from seq2lab.training.parent import corpus_for, load_parent, refuse_beyond_positions, with_parent_notes
from seq2lab.training.resuming import checkpoint_facts, refuse_changes, resumed_corpus
from seq2lab.training.schedule import Schedule, validated_rows
from seq2lab.training.transfer import take_weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainState:
    """A run as it stands before its next step."""

    plan: RunPlan
    folder: RunFolder
    corpus: Prepared
    inherited: Inherited
    model: Model
    schedule: Schedule
    facts: Facts  # for the checkpoints to come
    checkpoint: Checkpoint | None = None
    unchecked: str = ""  # the error, if the behaviour of the code could not be measured

    @property
    def step(self) -> int:
        return self.checkpoint.step if self.checkpoint else 0

    @property
    def validated(self) -> list[int]:
        """The indices of the pairs that validations score during training."""
        sizes = [part.rows for part in self.corpus.parts("valid")]
        return validated_rows(self.corpus.valid, self.facts.validation_sources, sizes)


def new_run(job: Job, plan: RunPlan) -> TrainState:
    backbone = _backbone(plan, job.run_folder)
    return _untrained(job, plan, prepare(plan.corpus, plan.tokenizer), backbone, Inherited())


def fine_tune(job: Job, plan: RunPlan) -> TrainState:
    parent, inherited = load_parent(plan), from_parent(plan.init_from)
    corpus = corpus_for(plan, parent, inherited)
    state = _untrained(job, plan, corpus, parent.reader, inherited)
    take_weights(state.model, parent)
    if plan.corpus.task.translates and not plan.pretrained:
        codes = parent.spec.source_lang, parent.spec.target_lang, *plan.corpus.languages
        log.info("Fine-tuning a model for %s to %s on %s to %s.", *(code or "several" for code in codes))
    sets = parent.spec.source.tag_sets
    if sets and "" not in sets and not all(each.tags for each in plan.corpus.members.values()):
        log.warning(
            "Warning: The model of init_from has always read tags, and now gets sources with none. To keep "
            f"them, use data=mixture with data.corpora.NAME.tags, one of: {printable('; '.join(sets))}"
        )
    return state


def resume(job: Job, plan: RunPlan) -> TrainState:
    """The weights stay in the checkpoint, for Lightning to restore."""
    folder = job.run_folder
    checkpoint, inherited = read_checkpoint(folder.checkpoint), as_begun(folder, plan.init_from)
    saved, patience = checkpoint.facts, checkpoint.content["callbacks"]["Patience"]
    backbone = _backbone(plan, folder, saved.backbone)
    corpus = resumed_corpus(saved, folder, plan, inherited.hashes)
    state = _untrained(job, plan, corpus, backbone, inherited, stored_spec(folder))
    refuse_changes(checkpoint, state.facts, folder)
    if state.facts.total_steps > saved.total_steps and patience["waited"] >= (plan.trainer.patience or 0):
        patience["waited"] = 0  # a run that had stopped early, and is lengthened, gets its patience anew
    set_position(checkpoint.content, state.schedule.steps_per_epoch, plan.trainer.accumulate_grad_batches)
    # A sweep's job keeps its names in W&B when it is resumed alone, and a run's validations stay comparable.
    facts = replace(
        state.facts, name=saved.name, group=saved.group, validation_sources=saved.validation_sources
    )
    return replace(state, facts=facts, checkpoint=checkpoint)


def _untrained(
    job: Job, plan: RunPlan, corpus: Prepared, reader: Reader, inherited: Inherited, begun: Spec | None = None
) -> TrainState:
    """The run at step 0, with the weights that its seed gives. `reader` is for a corpus of pictures."""
    remedy = "'task.metrics=[accuracy,error_rate]'"
    if not plan.corpus.task.reads_text:
        remedy = "more pictures to validate and test on, or 'task.metrics=[chrf]'"
    for name in corpus.sets if plan.validation.check_metrics else ():
        plan.scorer(corpus.untagged(name), corpus.parts(name)).refuse_unsuitable(remedy)
    if plan.init_from:
        corpus = with_parent_notes(corpus, plan, inherited)
        refuse_beyond_positions(corpus, plan)
    schedule = Schedule.create(plan.trainer, corpus.epochs.lengths, plan.pretrained)
    reader = corpus.source_tokenizer or reader
    spec = model_spec(plan, corpus, reader, begun)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(plan.seed)
    model = new_model(spec, reader, corpus.target_tokenizer)
    model.network.output.init_bias_from_counts(_target_counts(corpus))
    facts = checkpoint_facts(job, plan, corpus, schedule, spec)
    return TrainState(plan, job.run_folder, corpus, inherited, model, schedule, facts)


def _backbone(plan: RunPlan, folder: RunFolder, stored: str | None = None) -> Backbone | None:
    """That of a pretrained encoder. Once a model has a copy of it, the name is not looked up again."""
    if not (encoder := pretrained_encoder(plan)):
        return None
    has_a_copy = stored and (folder.model / SPEC).is_file()
    path = folder.model / BACKBONE if has_a_copy else find_backbone(encoder.backbone)
    return Backbone(path, speed_up, stored)


def stored_spec(folder: RunFolder) -> Spec | None:
    """None if the run has saved no model yet. A damaged one is reported when the model is loaded."""
    with suppress(OSError, ValueError):
        return read_spec(folder.model)
    return None


def _target_counts(corpus: Prepared) -> torch.Tensor:
    counts = torch.tensor(corpus.target_counts, dtype=torch.float64)
    counts[EOS] = len(corpus.train_target)
    return counts
