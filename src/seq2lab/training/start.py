"""What a run starts from: nothing, another run's model, or its own checkpoint."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from seq2lab.errors import UserError
from seq2lab.store import Model, Spec, load_model, new_model
from seq2lab.text.prepare import Prepared, prepare
from seq2lab.text.tokenizer import Tokenizer
from seq2lab.training.checkpoints import read_checkpoint
from seq2lab.training.config import Settings
from seq2lab.training.folder import RunFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    corpus: Prepared
    model: Model
    step: int  # steps already taken, by the checkpoint that Lightning is to restore
    callbacks: dict[str, Any]  # the callbacks' states in that checkpoint
    facts: dict[str, Any]  # what checkpoints keep, to check and to rebuild this start


def starting_point(settings: Settings, folder: RunFolder) -> Start:
    checkpoint = read_checkpoint(folder.checkpoint) if folder.checkpoint.exists() else {}
    earlier = load_model(Path(settings.init_from)) if settings.init_from and not checkpoint else None
    if checkpoint:
        corpus = _corpus_of(checkpoint["seq2lab"], settings)
    elif earlier:
        corpus = prepare(
            settings.corpus, settings.tokenizer, (earlier.source_tokenizer, earlier.target_tokenizer)
        )
    else:
        corpus = prepare(settings.corpus, settings.tokenizer)

    facts = {
        "corpus_hash": corpus.corpus_hash,
        "tokenizers": [corpus.source_tokenizer.model, corpus.target_tokenizer.model],
        "network": settings.network,
        "seed": settings.seed,
        "pairs_per_step": settings.trainer.pairs_per_step,
    }
    if checkpoint:
        _refuse_changes(checkpoint["seq2lab"], facts, folder)
    torch.manual_seed(settings.seed)
    model = new_model(_spec(settings, corpus), corpus.source_tokenizer, corpus.target_tokenizer)
    if earlier:
        model.network.load_state_dict(earlier.network.state_dict())
        before, now = ((each.spec.source_lang, each.spec.target_lang) for each in (earlier, model))
        log.info("Fine-tuning a %s to %s model on %s to %s.", *before, *now)
    return Start(corpus, model, checkpoint.get("global_step", 0), checkpoint.get("callbacks", {}), facts)


def _corpus_of(saved: dict[str, Any], settings: Settings) -> Prepared:
    """The corpus under the checkpoint's tokenizers: as a rule, the one that the first start left in the cache."""
    if not settings.init_from:
        corpus = prepare(settings.corpus, settings.tokenizer)
        if [corpus.source_tokenizer.model, corpus.target_tokenizer.model] == saved["tokenizers"]:
            return corpus
    source, target = map(Tokenizer, saved["tokenizers"])
    return prepare(settings.corpus, settings.tokenizer, (source, target))


def _refuse_changes(saved: dict[str, Any], now: dict[str, Any], folder: RunFolder) -> None:
    causes = {
        "corpus_hash": "The corpus has changed",
        "network": "The model's settings have changed",
        "seed": "The seed has changed",
        "pairs_per_step": f"Batch size × accumulation × devices was {saved['pairs_per_step']}, and has changed",
    }
    for name, cause in causes.items():
        if saved[name] != now[name]:
            raise UserError(
                f"{cause} since this run began, so it cannot resume. "
                f"Undo the change, or start a new run from its model with init_from={folder.path}"
            )


def _spec(settings: Settings, corpus: Prepared) -> Spec:
    # Spelt in characters, English is several times as long as Chinese, so no one factor suits all corpora.
    ratio = float(corpus.train_target.lengths.sum() / corpus.train_source.lengths.sum())
    return Spec(
        network=settings.network,
        source_lang=settings.corpus.source_lang,
        target_lang=settings.corpus.target_lang,
        bleu_tokenizer=settings.metrics.tokenizer,
        search=settings.search,
        length_factor=min(100.0, round(2 * max(1.0, ratio), 2)),
        synthetic=settings.corpus.synthetic,
    )
