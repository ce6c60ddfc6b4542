"""Checking a sweep's jobs before any starts, which prepares each of their corpora once."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from seq2lab.config.schema import Settings, read_settings
from seq2lab.data.batching import Indices
from seq2lab.data.prepare import prepare
from seq2lab.errors import UserError
from seq2lab.runs.dotted import with_value
from seq2lab.runs.identity import Identity
from seq2lab.runs.trained_on import from_parent
from seq2lab.store import load_model
from seq2lab.sweeps.job_command import SweepJob
from seq2lab.training.choices import check_choices, torch_flags_for_training
from seq2lab.training.messages import lightning_quiet
from seq2lab.training.schedule import Schedule


def survey(jobs: list[SweepJob], shape: Callable[[dict[str, Any]], tuple[int, int]]) -> list[SweepJob]:
    """`shape` gives a config's devices and nodes under the launcher. Raises if no job can run."""
    corpora: dict[str, tuple[str, Indices]] = {}
    checked = []
    for job in jobs:
        try:
            devices, nodes = shape(job.config)
            config = with_value(
                with_value(job.config, "trainer.devices", devices), "trainer.num_nodes", nodes
            )
            settings = read_settings(config)
            with lightning_quiet(), torch_flags_for_training():
                check_choices(settings, job.folder)
            key = repr((settings.corpus, settings.tokenizer, settings.init_from))
            corpus_hash, lengths = corpora[key] = corpora.get(key) or _corpus(settings)
            steps = Schedule.create(settings.trainer, lengths).total_steps
            checked.append(
                replace(job, config=config, identity=Identity.of(config, corpus_hash), steps=steps)
            )
        except UserError as error:
            checked.append(replace(job, error=error))
    errors = [job.error for job in checked if job.error]
    if len(errors) == len(checked):
        raise errors[0]
    return checked


def _corpus(settings: Settings) -> tuple[str, Indices]:
    """Its hash, and the lengths of its training targets."""
    model = load_model(Path(settings.init_from)) if settings.init_from else None
    tokenizers = model.tokenizers if model else None
    corpus = prepare(settings.corpus, settings.tokenizer, tokenizers, from_parent(settings.init_from).hashes)
    return corpus.corpus_hash, corpus.train_target.lengths
