"""Choices from different sections that make no sense together. They are refused before any data is read."""

from dataclasses import replace
from typing import Any

from seq2lab.core.registry import lookup, names
from seq2lab.data.corpora import Corpus
from seq2lab.data.datasets.catalogue import PICTURE_CORPORA, TEXT_CORPORA, Phrasebook
from seq2lab.data.kinds import Task
from seq2lab.data.tokenizer import TokenizerSettings
from seq2lab.errors import UserError, suggest
from seq2lab.runs.dotted import flatten
from seq2lab.search.options import SearchSettings

_FROM_SCRATCH_ONLY = ("trainer.both_directions", "trainer.cuda_graphs", "trainer.num_sanity_val_steps")
_NEW_TOKENIZERS = (("init_vocabulary", "new"), ("data.unicode", "NFD"))


def corpus_class(name: str, task: Task) -> type[Corpus]:
    corpora = TEXT_CORPORA if task.reads_text else PICTURE_CORPORA
    if name in corpora:
        return corpora[name]
    if name in PICTURE_CORPORA:
        raise UserError(f"data={name} holds pictures. Choose task=captioning.")
    if name in TEXT_CORPORA:
        raise UserError(f"data={name} has no pictures. Choose data={' or '.join(corpora)}, or another task.")
    raise UserError(f"data.name cannot be {name!r}. {suggest(name, corpora)}")


def check_pairings(
    task: Task,
    network: dict[str, Any],
    tokenizer: TokenizerSettings,
    search: SearchSettings,
    attention_term: float,
    both_directions: float,
) -> None:
    """`attention_term` is the factor of a term of the loss that needs attention weights."""
    from seq2lab.models.build import DEFAULT_OUTPUT, gives_weights  # the other checks need no torch

    kind = task.kind
    if search.split_sentences is True and not task.translates:
        raise UserError(f"The task's {kind} are never split into sentences. Remove search.split_sentences.")
    if "pretrained" in network:
        return
    encoder, attention = network["encoder"]["name"], network["attention"]["name"]
    copies = lookup("output", network.get("output", DEFAULT_OUTPUT)["name"]).cls.copies
    needs_one_vocabulary = copies or network.get("share_embeddings", False)
    if not task.reads_text:
        _check_pictures(encoder, attention, tokenizer, needs_one_vocabulary)
    elif _reads_pictures(encoder):
        raise UserError(f"The {encoder} encoder reads pictures, not {kind}. Use another, or task=captioning.")
    if attention_term and not gives_weights(attention):
        raise UserError(
            "loss.alignment, loss.coverage and loss.doubly_stochastic need attention weights, and the "
            f"attention {attention!r} has none. Set them to 0, or choose an attention."
        )
    if copies and not gives_weights(attention):
        raise UserError(
            "Copying needs attention weights, and the attention 'none' has none. "
            "Choose an attention, or model/output=softmax."
        )
    if needs_one_vocabulary and not tokenizer.shared:
        raise UserError("Copying and model.share_embeddings need one vocabulary. Set tokenizer.shared=true.")
    if copies and tokenizer.name == "word":
        raise UserError("tokenizer=word would copy every new word as <unk>. Choose tokenizer=bpe or unigram.")
    if both_directions and not task.translates:
        raise UserError(f"trainer.both_directions is for translation, and not for {kind}. Set it to 0.")
    if both_directions and not tokenizer.shared:
        raise UserError("trainer.both_directions needs one vocabulary. Set model.share_embeddings=true.")


def with_links(corpus: Corpus) -> Corpus:
    """The corpus for loss.alignment. The phrasebook knows its own links."""
    if corpus.task.has_symbols or not corpus.task.reads_text:
        raise UserError(f"loss.alignment links words, and this task reads {corpus.task.kind}. Set it to 0.")
    if isinstance(corpus, Phrasebook):
        return replace(corpus, extras={"links": "grammar"} | corpus.extras)
    if any("links" not in member.extras for member in corpus.members.values()):
        raise UserError("loss.alignment needs word links. Name their file or column with data.extras.links.")
    return corpus


def check_pretrained(config: dict[str, Any]) -> None:
    """Refuse what only a pretrained model can use, or what it cannot."""
    is_pretrained = "pretrained" in config["model"] and config["init_from"]
    for key, value in flatten(config).items():
        if is_pretrained and ((key in _FROM_SCRATCH_ONLY and value) or (key, value) in _NEW_TOKENIZERS):
            raise UserError(f"{key} cannot apply to a pretrained model. Leave it out.")
        if not is_pretrained and key in ("data.source_prefix", "model.pretrained.name") and value is not None:
            raise UserError(f"{key} goes with a pretrained model. Add init_from=hf:NAME, or leave it out.")
    if not is_pretrained and config["tokenizer"]["name"] == "pretrained":
        raise UserError("A pretrained tokenizer comes with its model. Add init_from=hf:NAME.")


def check_parent(parent: Task, task: Task) -> None:
    """`parent` is the task of the model that init_from names."""
    if parent.reads_text != task.reads_text:
        raise UserError(
            f"The model of init_from reads {parent.kind}, and this task gives it {task.kind}. "
            "Choose its task."
        )


def _check_pictures(encoder: str, attention: str, tokenizer: TokenizerSettings, shares: bool) -> None:
    from seq2lab.models.local import LocalAttention

    if not _reads_pictures(encoder):
        choices = " or ".join(filter(_reads_pictures, names("encoder")))
        raise UserError(f"The {encoder} encoder reads text, not pictures. Choose model/encoder={choices}.")
    if issubclass(lookup("attention", attention).cls, LocalAttention):
        raise UserError("Local attention looks at a stretch of a sequence, not of a picture. Choose another.")
    if shares:
        raise UserError(
            "A picture has no tokens to copy, and no embeddings to share. "
            "Choose model/output=softmax and model.share_embeddings=false."
        )
    if tokenizer.shared:
        raise UserError("A picture has no vocabulary to share. Set tokenizer.shared=false.")


def _reads_pictures(encoder: str) -> bool:
    from seq2lab.models.picture_encoders import PictureEncoder

    return issubclass(lookup("encoder", encoder).cls, PictureEncoder)
