"""Which models can search together."""

from collections.abc import Sequence

from seq2lab.data.languages import base_language
from seq2lab.errors import UserError
from seq2lab.store import Model


def check_ensemble(model: Model, others: Sequence[Model]) -> None:
    for number, other in enumerate(others, 2):
        if _how_read(other) != _how_read(model):
            raise UserError(
                f"Model {number} of the ensemble reads its source in another way than the first. Train "
                "the members with one task, data.max_source_tokens, backbone, picture size and grid."
            )
        if _vocabularies(other) != _vocabularies(model):
            raise UserError(
                f"Model {number} of the ensemble has other tokenizers or languages than the first. "
                "Train the members on the same data, with the same tokenizer settings."
            )


def _how_read(model: Model) -> tuple[object, ...]:
    source = model.spec.source
    pictures = None if source.task.reads_text else model.source.fingerprint
    return source.kind, source.max_tokens, source.tags, pictures


def _vocabularies(model: Model) -> tuple[object, ...]:
    """What the members of an ensemble must share."""
    return model.source.fingerprint, model.target_tokenizer.model, base_language(model.spec.target_lang)
