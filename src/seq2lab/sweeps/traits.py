"""What makes a job the job it is: its settings, its corpus and its model's code."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from seq2lab.config.overrides import PATHS, flatten
from seq2lab.config.schema import Settings, read_settings
from seq2lab.data.prepare import prepare
from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.trained_on import from_parent
from seq2lab.store import load_model
from seq2lab.training.checkpoints import read_checkpoint
from seq2lab.training.model_code import model_code
from seq2lab.training.schedule import Schedule

CORPUS = "the corpus"
_SECTIONS = {"network": "model", "corpus": "data"}
_STEP = ("batch_size", "accumulate_grad_batches", "devices", "num_nodes")  # only their product matters
# These leave the model as it is. The corpus is known by its hash, wherever it lies.
_IGNORED = {
    "seed",
    "validation.samples",
    "validation.maps",
    "validation.snapshots",
    "trainer.micro_batch_tokens",
} | {
    *(key for key in PATHS if key.startswith("data.")),
    *(f"trainer.{key}" for key in (*_STEP, "accelerator", "checkpoint_minutes", "log_every_n_steps")),
}


@dataclass(frozen=True)
class Traits:
    """The jobs of one variant have the same, but for the seed."""

    settings: dict[str, Any]
    corpus_hash: str | None  # None until a started job has a checkpoint
    model_code: str | None
    seed: int
    steps: int = 0  # of a planned job

    def differing(self, now: "Traits") -> list[str]:
        """The settings, and the corpus, in which this earlier job differs from one that is planned `now`."""
        keys = [
            key for key in self.settings | now.settings if self.settings.get(key) != now.settings.get(key)
        ]
        return keys + [CORPUS] * (self.corpus_hash not in (None, now.corpus_hash))

    def difference(self, now: "Traits") -> str | None:
        """The first of those, in words."""
        key = next(iter(self.differing(now)), None)
        if key == CORPUS:
            return "was trained on another corpus"
        return key and f"has {key}={self.settings.get(key)}, where this command gives {now.settings.get(key)}"


class Survey:
    """Finds the traits of planned jobs, which prepares each of their corpora once."""

    def __init__(self, shape: Callable[[int, int], tuple[int, int]]) -> None:
        self._shape = shape
        self._corpora: dict[str, tuple[str, int] | UserError] = {}

    def planned(self, config: dict[str, Any]) -> Traits | UserError:
        try:
            settings = read_settings(config)
            devices, nodes = self._shape(settings.trainer.devices, settings.trainer.num_nodes)
        except UserError as error:
            return error
        settings = replace(settings, trainer=replace(settings.trainer, devices=devices, num_nodes=nodes))
        key = repr((settings.corpus, settings.tokenizer, settings.init_from))
        if key not in self._corpora:
            self._corpora[key] = _corpus(settings)
        if isinstance(corpus := self._corpora[key], UserError):
            return corpus
        steps = Schedule.create(settings.trainer, corpus[1]).total_steps
        return Traits(_essentials(settings), corpus[0], model_code(settings.network), settings.seed, steps)


def of_started(folder: RunFolder) -> Traits:
    config = folder.read_config()
    try:
        settings = read_settings(config)
    except UserError as error:
        raise UserError(f"In {folder.config}: {error}") from None
    facts = folder.read_result() or {}
    if not facts and folder.checkpoint.exists():
        with suppress(UserError):  # a damaged one fails its own job, not the sweep
            facts = read_checkpoint(folder.checkpoint)["seq2lab"]
    code = facts.get("model_code", "unknown") if facts else None
    return Traits(_essentials(settings), facts.get("corpus_hash"), code, settings.seed)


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


def _essentials(settings: Settings) -> dict[str, Any]:
    """From checked settings, so that 1 equals 1.0, and a default equals the same value written out."""
    sections = {
        _SECTIONS.get(each.name, each.name): getattr(settings, each.name)
        for each in fields(settings)
        if each.name not in ("wandb", "metrics")
    }
    plain = {
        name: asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
        for name, value in sections.items()
    }
    found = {key: value for key, value in flatten(plain) if key not in _IGNORED}
    found["trainer.val_check_interval"] = repr(
        settings.trainer.val_check_interval
    )  # 1.0 is an epoch, 1 a step
    return found | {"batch size × accumulation × devices": settings.trainer.pairs_per_step}
