"""Choices from different sections that make no sense together. They are refused before any data is read."""

from typing import Any

from seq2lab.data.built_in import TEXT_CORPORA
from seq2lab.data.corpora import Corpus
from seq2lab.data.kinds import SourceKind
from seq2lab.data.pictures.corpora import PICTURE_CORPORA
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError, suggest
from seq2lab.models.build import DEFAULT_OUTPUT, gives_weights
from seq2lab.models.local import LocalAttention
from seq2lab.models.picture_encoders import PictureEncoder
from seq2lab.registry import lookup, names
from seq2lab.search.options import SearchSettings


def corpus_class(name: str, kind: SourceKind) -> type[Corpus]:
    corpora = PICTURE_CORPORA if kind == "pictures" else TEXT_CORPORA
    if name in corpora:
        return corpora[name]
    if name in PICTURE_CORPORA:
        raise UserError(f"data={name} holds pictures. Choose task=captioning.")
    if name in TEXT_CORPORA:
        raise UserError(
            f"data={name} holds no pictures. Choose data={' or '.join(corpora)}, or another task."
        )
    raise UserError(f"data.name cannot be {name!r}. {suggest(name, corpora)}")


def check_pairings(
    kind: SourceKind,
    network: dict[str, Any],
    tokenizer: TokenizerSettings,
    search: SearchSettings,
    attention_term: float,
) -> None:
    """`attention_term` is the factor of a term of the loss that needs attention weights."""
    encoder, attention = network["encoder"]["name"], network["attention"]["name"]
    if _reads_pictures(encoder) and kind != "pictures":
        raise UserError(
            f"The {encoder} encoder reads pictures, not {kind}. Choose task=captioning, or another encoder."
        )
    if kind == "pictures":
        _check_pictures(encoder, attention, tokenizer)
    if search.split_sentences is True and kind != "sentences":
        raise UserError(f"The task's {kind} are never split into sentences. Remove search.split_sentences.")
    if attention_term and not gives_weights(attention):
        raise UserError(
            "loss.coverage and loss.doubly_stochastic need attention weights, and the attention "
            f"{attention!r} has none. Set them to 0, or choose an attention."
        )
    copies = lookup("output", network.get("output", DEFAULT_OUTPUT)["name"]).cls.copies
    if (copies or network.get("share_embeddings")) and not tokenizer.shared:
        raise UserError("Copying and model.share_embeddings need one vocabulary. Set tokenizer.shared=true.")
    if copies and tokenizer.name == "word":
        raise UserError("tokenizer=word would copy every new word as <unk>. Choose tokenizer=bpe or unigram.")


def check_both_directions(kind: SourceKind, tokenizer: TokenizerSettings) -> None:
    if kind != "sentences":
        raise UserError(f"trainer.both_directions is for translation, and not for {kind}. Set it to 0.")
    if not tokenizer.shared:
        raise UserError("trainer.both_directions needs one vocabulary. Set model.share_embeddings=true.")


def _check_pictures(encoder: str, attention: str, tokenizer: TokenizerSettings) -> None:
    if not _reads_pictures(encoder):
        choices = " or ".join(filter(_reads_pictures, names("encoder")))
        raise UserError(f"The {encoder} encoder reads text, not pictures. Choose model/encoder={choices}.")
    if issubclass(lookup("attention", attention).cls, LocalAttention):
        raise UserError(
            "Local attention looks at a stretch of a sequence, which a picture is not. Choose another."
        )
    if tokenizer.shared:
        raise UserError("A picture has no vocabulary to share. Set tokenizer.shared=false.")


def _reads_pictures(encoder: str) -> bool:
    return issubclass(lookup("encoder", encoder).cls, PictureEncoder)
