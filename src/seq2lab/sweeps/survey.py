"""The identities and lengths of a sweep's planned jobs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from seq2lab.config.job import Job
from seq2lab.config.schema import Settings, read_settings
from seq2lab.data.prepare import prepare
from seq2lab.errors import UserError
from seq2lab.runs.identity import Identity
from seq2lab.runs.trained_on import from_parent
from seq2lab.store import load_model
from seq2lab.training.schedule import Schedule


class Survey:
    """Checks planned jobs, which prepares each of their corpora once."""

    def __init__(self, shape: Callable[[int, int], tuple[int, int]]) -> None:
        self.steps: dict[int, int] = {}  # by the id of a job's config
        self._shape = shape
        self._corpora: dict[str, tuple[str, int] | UserError] = {}

    def planned(self, job: Job) -> Identity | UserError:
        try:
            settings = read_settings(job.config)
            devices, nodes = self._shape(settings.trainer.devices, settings.trainer.num_nodes)
        except UserError as error:
            return error
        settings = replace(settings, trainer=replace(settings.trainer, devices=devices, num_nodes=nodes))
        key = repr((settings.corpus, settings.tokenizer, settings.init_from))
        if key not in self._corpora:
            self._corpora[key] = _corpus(settings)
        if isinstance(corpus := self._corpora[key], UserError):
            return corpus
        self.steps[id(job.config)] = Schedule.create(settings.trainer, corpus[1]).total_steps
        return Identity.of(job.on(devices, nodes).config, corpus[0])


def _corpus(settings: Settings) -> tuple[str, int] | UserError:
    """Its hash, and its number of training pairs."""
    try:
        model = load_model(Path(settings.init_from)) if settings.init_from else None
        tokenizers = (model.source_tokenizer, model.target_tokenizer) if model else None
        corpus = prepare(
            settings.corpus, settings.tokenizer, tokenizers, from_parent(settings.init_from).hashes
        )
    except UserError as error:
        return error
    return corpus.corpus_hash, len(corpus.train_source)
