"""The one builder, for training and for loading: from a spec of plain values to a network.

A spec may come from a stranger's model folder, so it holds registered names, never import paths.
"""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import nn

from seq2lab.core.registry import lookup, names
from seq2lab.errors import UserError
from seq2lab.models import (  # noqa: F401 (they register)
    copy,
    coverage,
    local,
    picture_encoders,
    sparse_output,
    transformer,
)
from seq2lab.models.attention import NoAttention
from seq2lab.models.decoders import PlainDecoder
from seq2lab.models.embedding import Embedding
from seq2lab.models.gate import GatedAttention
from seq2lab.models.hard import HardDecoder
from seq2lab.models.multihead import MultiheadAttention
from seq2lab.models.normalisers import Normalising
from seq2lab.models.output import Emitted
from seq2lab.models.seq2seq import Seq2Seq
from seq2lab.settings import Rate, Width, check, construct, keywords_of, split_name

DEFAULT_OUTPUT = {"name": "softmax"}
# The keywords that the builder gives to a constructor that asks for them.
GIVEN = {
    "encoder": ("embedding", "reverse_source", "feature_size", "new_self_attention"),
    "attention": ("query_size", "state_size"),
    "normaliser": (),
    "decoder": ("embedding", "state_size", "attention", "new_attention", "new_self_attention", "new_output"),
    "output": ("embedding", "tie_embeddings", "feature_size", "vocab_size"),
}


def build_network(spec: Mapping[str, Any], source_size: int, target_vocab_size: int) -> Seq2Seq:
    """A network with fresh weights. `spec` is the `model` section of a config, less its shorthands.

    `source_size` is the size of the source's vocabulary, or of a picture's features.
    """
    return construct(_assemble, spec, "model", source_size=source_size, target_vocab_size=target_vocab_size)


def _assemble(
    *,
    source_size: int,
    target_vocab_size: int,
    encoder: Any,
    attention: Any,
    decoder: Any,
    output: Any = DEFAULT_OUTPUT,
    embedding_size: Width,
    scale_embeddings: bool = False,
    tie_embeddings: bool = False,
    share_embeddings: bool = False,
    reverse_source: bool = False,
    word_dropout: Rate = 0.0,
    context_gate: bool = False,
    normaliser: Any = "softmax",
    self_attention: Any = "multihead",
) -> Seq2Seq:
    decoder_name, settings = split_name(decoder, "model.decoder")
    _check_pairing(decoder_name, split_name(attention, "model.attention")[0])
    new_embedding = partial(
        Embedding, size=embedding_size, scaled=scale_embeddings, word_dropout=word_dropout
    )
    embedding = new_embedding(source_size)
    given: dict[str, Any] = {"embedding": embedding, "feature_size": source_size}
    given["new_self_attention"] = new_self_attention = partial(_new_self_attention, self_attention)
    encoder = _build("encoder", encoder, reverse_source=reverse_source, **given)

    given = {"state_size": encoder.size, "new_self_attention": new_self_attention}
    query_size = check(settings.get("hidden_size", encoder.size), Width, "model.decoder.hidden_size")
    new_attention = partial(_new_attention, attention, query_size=query_size, state_size=encoder.size)
    decoder_class = lookup("decoder", decoder_name).cls
    if "attention" in keywords_of(decoder_class):
        given["attention"] = new_attention(gated=context_gate)
    if context_gate and (issubclass(decoder_class, PlainDecoder | HardDecoder) or "attention" not in given):
        raise UserError(f"The {decoder_name} decoder has no context to gate. Set model.context_gate=false.")
    embedding = embedding if share_embeddings else new_embedding(target_vocab_size)
    new_output = partial(
        _build,
        "output",
        output,
        embedding=embedding,
        tie_embeddings=tie_embeddings,
        vocab_size=target_vocab_size,
    )
    given |= {"embedding": embedding, "new_attention": new_attention, "new_output": new_output}
    decoder = _build("decoder", decoder, **given)

    emits = "new_output" in keywords_of(decoder_class)
    network = Seq2Seq(encoder, decoder, Emitted() if emits else new_output(feature_size=decoder.size))
    takers = keywords_of(type(encoder)) | keywords_of(decoder_class)
    if self_attention != "multihead" and "new_self_attention" not in takers:
        raise UserError(
            "Only a Transformer has a model.self_attention. Choose one, or leave the setting out."
        )
    set_normaliser(network, normaliser)
    return network


def set_normaliser(network: nn.Module, choice: Any) -> None:
    """Give each attention of `network` a normaliser of its own. `choice` is a name, or that with settings."""
    if choice == "softmax":
        return
    for module in [*network.modules()]:
        # An attention that only wraps another would never use the weights of a learnt normaliser.
        if isinstance(module, Normalising) and not any(
            isinstance(each, Normalising) for each in module.children()
        ):
            module.normaliser = _build("normaliser", _as_group(choice))


def _new_attention(group: Any, *, query_size: int, state_size: int, gated: bool = False) -> Any:
    attention = _build("attention", group, query_size=query_size, state_size=state_size)
    attention = GatedAttention(attention, query_size) if gated else attention
    attention.reads_source = True
    return attention


def _new_self_attention(choice: Any, **sizes: int) -> Any:
    name, _ = split_name(_as_group(choice), "model.self_attention")
    if not issubclass(lookup("attention", name).cls, MultiheadAttention):
        raise UserError(f"model.self_attention cannot be {name!r}. Name a subclass of MultiheadAttention.")
    return _build("attention", _as_group(choice), "self_attention", **sizes)


def _as_group(choice: Any) -> Any:
    return choice if isinstance(choice, Mapping) else {"name": str(choice)}


NETWORK_SETTINGS = [*inspect.signature(_assemble).parameters][2:]


def gives_weights(attention: str) -> bool:
    return not issubclass(lookup("attention", attention).cls, NoAttention)


def _build(kind: str, group: Any, key: str = "", **given: Any) -> Any:
    """The part that `group` names, with its settings, and with what it asks for among `given`."""
    where = f"model.{key or kind}"
    name, settings = split_name(group, where)
    cls, preset = lookup(kind, name)
    for option in ("reverse_source", "tie_embeddings"):
        if given.get(option) and option not in keywords_of(cls):
            raise UserError(f"The {kind} {name!r} does not take {option}. Set model.{option}=false.")
    return construct(cls, settings, where, **given | preset)


def settings_of(kind: str, name: str) -> dict[str, inspect.Parameter]:
    """The keywords of a part's constructor that the config sets."""
    cls, preset = lookup(kind, name)
    return {key: each for key, each in keywords_of(cls).items() if key not in (*GIVEN[kind], *preset)}


def can_use(decoder: str, attention: str) -> bool:
    cls, chosen = lookup("decoder", decoder).cls, lookup("attention", attention).cls
    attends = {"attention", "new_attention"} & keywords_of(cls).keys()
    return cls.can_use(chosen) if attends else issubclass(chosen, NoAttention)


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
