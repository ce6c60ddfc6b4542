"""The one builder, for training and for loading: from a spec of plain values to a network.

A spec may come from a stranger's model folder, so it holds registered names, never import paths.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from seq2lab.errors import UserError
from seq2lab.models import coverage, local, transformer  # noqa: F401 (they register their parts)
from seq2lab.models.attention import NoAttention
from seq2lab.models.embedding import Embedding
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.registry import lookup, names
from seq2lab.settings import Rate, Width, check, construct, keywords_of, split_name

DEFAULT_OUTPUT = {"name": "softmax"}
# The keywords that the builder gives to a constructor that asks for them.
GIVEN = {
    "encoder": ("embedding", "reverse_source"),
    "attention": ("query_size", "state_size"),
    "decoder": ("embedding", "state_size", "attention", "new_attention"),
    "output": ("embedding", "tie_embeddings", "feature_size", "vocab_size"),
}


def build_network(spec: Mapping[str, Any], source_vocab_size: int, target_vocab_size: int) -> Seq2Seq:
    """A network with fresh weights. `spec` is the `model` section of a config, less its shorthands."""
    return construct(
        _assemble, spec, "model", source_vocab_size=source_vocab_size, target_vocab_size=target_vocab_size
    )


def _assemble(
    *,
    source_vocab_size: int,
    target_vocab_size: int,
    encoder: Any,
    attention: Any,
    decoder: Any,
    output: Any = DEFAULT_OUTPUT,
    embedding_size: Width,
    scale_embeddings: bool = False,
    tie_embeddings: bool = False,
    reverse_source: bool = False,
    word_dropout: Rate = 0.0,
) -> Seq2Seq:
    decoder_name, settings = split_name(decoder, "model.decoder")
    _check_pairing(decoder_name, split_name(attention, "model.attention")[0])
    embedding = Embedding(source_vocab_size, embedding_size, scale_embeddings, word_dropout)
    encoder = _build("encoder", encoder, embedding=embedding, reverse_source=reverse_source)

    given = {"state_size": encoder.size}
    query_size = check(settings.get("hidden_size", encoder.size), Width, "model.decoder.hidden_size")
    new_attention = partial(_build, "attention", attention, query_size=query_size, **given)
    if "attention" in keywords_of(lookup("decoder", decoder_name).cls):
        given["attention"] = new_attention()
    embedding = Embedding(target_vocab_size, embedding_size, scale_embeddings, word_dropout)
    decoder = _build("decoder", decoder, embedding=embedding, new_attention=new_attention, **given)

    given = {"feature_size": decoder.size, "vocab_size": target_vocab_size}
    output = _build("output", output, embedding=embedding, tie_embeddings=tie_embeddings, **given)
    return Seq2Seq(encoder, decoder, output)


NETWORK_SETTINGS = [name for name in inspect.signature(_assemble).parameters if "vocab" not in name]


def _build(kind: str, group: Any, **given: Any) -> Any:
    """The part that `group` names, with its settings, and with what it asks for among `given`."""
    name, settings = split_name(group, f"model.{kind}")
    cls, preset = lookup(kind, name)
    for key in ("reverse_source", "tie_embeddings"):
        if given.get(key) and key not in keywords_of(cls):
            raise UserError(f"The {kind} {name!r} does not take {key}. Set model.{key}=false.")
    return construct(cls, settings, f"model.{kind}", **given | preset)


def settings_of(kind: str, name: str) -> dict[str, inspect.Parameter]:
    """The keywords of a part's constructor that the config sets."""
    cls, preset = lookup(kind, name)
    return {key: each for key, each in keywords_of(cls).items() if key not in (*GIVEN[kind], *preset)}


def can_use(decoder: str, attention: str) -> bool:
    cls = lookup("decoder", decoder).cls
    attends = {"attention", "new_attention"} & keywords_of(cls).keys()
    return issubclass(lookup("attention", attention).cls, cls.attention_type if attends else NoAttention)


def _check_pairing(decoder: str, attention: str) -> None:
    if not can_use(decoder, attention):
        attentions = " or ".join(name for name in names("attention") if can_use(decoder, name))
        decoders = " or ".join(name for name in names("decoder") if can_use(name, attention))
        if not decoders:
            raise UserError(f"No decoder can use {attention!r}. Make it a subclass of seq2lab.Attention.")
        raise UserError(
            f"The {decoder} decoder cannot use the attention {attention!r}. "
            f"Choose model/attention={attentions}, or model/decoder={decoders}."
        )
