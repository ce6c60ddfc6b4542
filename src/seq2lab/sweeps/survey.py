"""Checking a sweep's jobs before any starts, which prepares each of their corpora once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from seq2lab.config.job import Job
from seq2lab.config.schema import Settings, read_settings
from seq2lab.data.prepare import prepare
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import Identity
from seq2lab.runs.trained_on import from_parent
from seq2lab.store import load_model
from seq2lab.training.choices import check_choices
from seq2lab.training.messages import lightning_quiet
from seq2lab.training.schedule import Schedule


class Planned(NamedTuple):
    """A job with its identity and length, or with the reason why it cannot run."""

    job: Job
    identity: Identity | UserError
    steps: int = 0


def survey(jobs: list[Job], shape: Callable[[dict[str, Any]], tuple[int, int]]) -> list[Planned]:
    """`shape` gives a config's devices and nodes under the launcher. Raises if no job can run."""
    corpora: dict[str, tuple[str, int]] = {}
    planned = []
    for job in jobs:
        try:
            job = job.on(*shape(job.config))
            settings = read_settings(job.config)
            with lightning_quiet():
                check_choices(settings, RunFolder(Path(job.folder)))
            key = repr((settings.corpus, settings.tokenizer, settings.init_from))
            corpus_hash, pairs = corpora[key] = corpora.get(key) or _corpus(settings)
            steps = Schedule.create(settings.trainer, pairs).total_steps
            planned.append(Planned(job, Identity.of(job.config, corpus_hash), steps))
        except UserError as error:
            planned.append(Planned(job, error))
    errors = [each.identity for each in planned if isinstance(each.identity, UserError)]
    if len(errors) == len(planned):
        raise errors[0]
    return planned


def _corpus(settings: Settings) -> tuple[str, int]:
    """Its hash, and its number of training pairs."""
    model = load_model(Path(settings.init_from)) if settings.init_from else None
    tokenizers = (model.source_tokenizer, model.target_tokenizer) if model else None
    corpus = prepare(settings.corpus, settings.tokenizer, tokenizers, from_parent(settings.init_from).hashes)
    return corpus.corpus_hash, len(corpus.train_source)
