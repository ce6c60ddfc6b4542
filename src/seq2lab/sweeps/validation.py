"""Checking a sweep's jobs before any starts, which prepares each of their corpora once."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from seq2lab.config.schema import RunPlan, read_settings
from seq2lab.data.batching import Indices
from seq2lab.data.prepare import prepare
from seq2lab.errors import UserError
from seq2lab.runs.identity import Identity
from seq2lab.runs.trained_on import from_parent
from seq2lab.store import load_model
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.training.choices import check_plan, torch_flags_for_training
from seq2lab.training.messages import lightning_quiet
from seq2lab.training.schedule import Schedule


def validate_jobs(jobs: list[SweepJob], shape: Callable[[RunPlan], tuple[int, int]]) -> list[SweepJob]:
    """`shape` gives a plan's devices and nodes under the launcher. Raises if no job can run."""
    corpora: dict[str, tuple[str, Indices]] = {}
    checked = []
    for job in jobs:
        try:
            plan = read_settings(job.config)
            plan = plan.on(*shape(plan))
            with lightning_quiet(), torch_flags_for_training():
                check_plan(plan, job.folder)
            key = repr((plan.corpus, plan.tokenizer, plan.init_from))
            corpus_hash, lengths = corpora[key] = corpora.get(key) or _corpus(plan)
            steps = Schedule.create(plan.trainer, lengths).total_steps
            identity = Identity.of(plan.config, corpus_hash)
            checked.append(replace(job, config=plan.config, identity=identity, steps=steps))
        except UserError as error:
            checked.append(replace(job, error=error))
    errors = [job.error for job in checked if job.error]
    if len(errors) == len(checked):
        raise errors[0]
    return checked


def _corpus(plan: RunPlan) -> tuple[str, Indices]:
    """Its hash, and the lengths of its training targets."""
    model = load_model(Path(plan.init_from)) if plan.init_from else None
    tokenizers = model.tokenizers if model else None
    corpus = prepare(plan.corpus, plan.tokenizer, tokenizers, from_parent(plan.init_from).hashes)
    return corpus.corpus_hash, corpus.train_target.lengths
