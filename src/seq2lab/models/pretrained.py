"""A pretrained encoder-decoder as a `Seq2Seq`, around transformers' own modules.

transformers calls `_attend` for every attention, and keeps keys and values in the cache that it is given.
So seq2lab holds them as it does its own Transformer's: a sentence's hypotheses share those of its source.
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn

from seq2lab.models.build import set_normaliser
from seq2lab.models.decoders import Decoder
from seq2lab.models.encoders import Encoded
from seq2lab.models.interventions import attentions, unobserved
from seq2lab.models.multihead import Heads
from seq2lab.models.pretrained_parts import Half, PretrainedOutput, PretrainedTextEncoder
from seq2lab.models.seq2seq import Seq2Seq

LOADING = {"attn_implementation": "seq2lab", "dtype": torch.float32}


class PretrainedNetwork(Seq2Seq):
    """`pretrained` is the whole of transformers' model, whose names the stored weights have.

    `foreign` has the model's id for each source token and for each target token. The decoder reads the
    foreign tokens in `start` before it writes: its start token, and any that it is forced to begin with.
    """

    def __init__(self, pretrained: Any, foreign: Sequence[Sequence[int]], start: Sequence[int]) -> None:
        config, bias = pretrained.config, getattr(pretrained, "final_logits_bias", None)
        scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0  # T5's
        super().__init__(
            PretrainedTextEncoder(pretrained.get_encoder(), foreign[0]),
            PretrainedDecoder(pretrained.get_decoder(), foreign[1], start),
            PretrainedOutput(pretrained.lm_head, scale, bias, foreign[1]),
        )
        self.pretrained = pretrained


def build_pretrained(
    spec: Mapping[str, Any],
    config: Mapping[str, Any],
    foreign: Sequence[Sequence[int]] = (),
    start: Sequence[int] = (0,),
    is_tied: bool = True,
) -> PretrainedNetwork:
    """A network with fresh weights, from a model's `spec` and the content of its config.json."""
    family, dropout = spec["pretrained"]["name"], spec["pretrained"].get("dropout")
    own = transformers.CONFIG_MAPPING[family].from_dict(dict(config))
    if dropout is not None:
        own.dropout = own.dropout_rate = dropout  # BART's name for it, and T5's
    model = transformers.AutoModelForSeq2SeqLM.from_config(own, trust_remote_code=False, **LOADING)
    if not is_tied:  # from_pretrained decides this from the weights
        model.lm_head.weight = nn.Parameter(model.lm_head.weight.detach().clone())
    network = PretrainedNetwork(model, foreign or [range(own.vocab_size)] * 2, start)
    set_normaliser(network, spec.get("normaliser", "softmax"))
    return network


class PretrainedState(NamedTuple):
    """As `TransformerState`. The keys and values are missing until the decoder has first read a token."""

    mask: Tensor  # [B,S]
    states: Tensor  # [B,S,D] of the encoder; [B,0,D] once `sources` hold all that is needed of them
    sources: tuple[Heads, ...] = ()
    pasts: tuple[Heads, ...] = ()

    def select(self, rows: Tensor, sentences: Tensor | None = None) -> "PretrainedState":
        pasts = tuple(past.select(rows) for past in self.pasts)
        if sentences is None:
            return self._replace(pasts=pasts)
        sources = tuple(source.select(sentences) for source in self.sources)
        return PretrainedState(self.mask[sentences], self.states[sentences], sources, pasts)


class PretrainedDecoder(Half, Decoder):
    """The first token that it is given stands for the last of `start`. It reads the others unobserved."""

    def __init__(self, stack: Any, foreign: Sequence[int], start: Sequence[int]) -> None:
        super().__init__(stack, foreign)
        *self.forced, self.first = start
        self.depth = sum(kind == "cross" for kind, *_ in attentions(self))

    def start(self, encoded: Encoded) -> PretrainedState:
        state = PretrainedState(encoded.mask, encoded.states)
        for token in self.forced:
            with unobserved(self):
                *_, state = self._decode(self.foreign.new_full((len(state.mask), 1), token), state)
        return state

    def forward(self, tokens: Tensor, state: PretrainedState) -> tuple[Tensor, Tensor, PretrainedState]:
        """The weights are the top layer's, averaged over its heads."""
        ids = self.foreign[tokens]
        if not state.pasts or state.pasts[0].length == len(self.forced):
            ids[:, 0] = self.first
        return self._decode(ids, state)

    def _decode(self, ids: Tensor, state: PretrainedState) -> tuple[Tensor, Tensor, PretrainedState]:
        cache = _Cache(state, self.depth)
        positions = torch.arange(cache.length + ids.shape[1], device=ids.device)
        features = self.read(
            ids,
            cache.length,
            attention_mask=(positions <= positions[cache.length :, None])[None, None],
            encoder_hidden_states=state.states,
            encoder_attention_mask=state.mask[:, None, None],
            cache=transformers.EncoderDecoderCache(cache, cache),
            own_cache=cache,  # transformers hands on only those keywords that it does not know
        )
        after = PretrainedState(state.mask, state.states[:, :0], tuple(cache.sources), tuple(cache.pasts))
        return features, cache.weights.mean(1).view(*ids.shape, -1), after


class _Cache(transformers.Cache):
    """For one call of the decoder. It tells transformers the lengths, and gathers the next state."""

    weights: Tensor

    def __init__(self, state: PretrainedState, depth: int) -> None:
        source: Any = SimpleNamespace(keys=torch.empty(state.mask.shape[1], 0), values=None)
        super().__init__([source] * depth)
        self.before = state.pasts
        self.length = state.pasts[0].length if state.pasts else 0
        self.sources, self.pasts = list(state.sources), list[Heads]()

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self.length

    def update(self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Any]:
        """Of the keys, transformers reads only the length. The new ones reach `_attend` as the values."""
        return torch.empty(self.length + key_states.shape[2], 0), (key_states, value_states)


def _attend(
    module: Any,
    queries: Tensor,
    keys: Tensor,
    values: Any,
    allowed: Tensor,
    *,
    scaling: float,
    dropout: float,
    position_bias: Tensor | None = None,
    own_cache: _Cache | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """For `queries` [N,heads,T,d], the contexts, in any shape that can become [N,T,H]."""
    attention, cache, layer = module.seq2lab, own_cache, module.layer_idx
    if cache is None:
        seen = attention.remember(keys, values)
    elif attention.reads_source:
        if layer == len(cache.sources):
            cache.sources.append(attention.remember(*values))
        seen, position_bias = cache.sources[layer], None  # T5's is all zeros here
        queries = queries.transpose(1, 2).reshape(len(allowed), -1, *queries.shape[1::2]).transpose(1, 2)
    else:
        seen = attention.remember(*values)
        cache.pasts.append(seen := cache.before[layer].extended(seen) if cache.before else seen)
    is_top = cache is not None and attention.reads_source and layer == len(cache) - 1
    contexts, weights = attention(queries, seen, allowed, scaling, position_bias, dropout, is_top)
    if cache is not None and is_top:
        cache.weights = weights
    return contexts, None


transformers.AttentionInterface.register("seq2lab", _attend)
