"""The Transformer's encoder and decoder (Vaswani et al. 2017). Either also pairs with a recurrent half."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple, cast

import torch
from annotated_types import Interval
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.data.tokenizer import PAD
from seq2lab.models.decoders import Decoder
from seq2lab.models.embedding import Embedding
from seq2lab.models.encoders import Encoded, Encoder
from seq2lab.models.multihead import Heads, HeadsBuffer, MultiheadAttention, Past
from seq2lab.models.transformer_layers import DecoderLayer, EncoderLayer, Positioned
from seq2lab.settings import Count, Depth, Rate, Width

Factor = Annotated[int, Interval(ge=1, le=16)]


@register("encoder", "transformer")
class TransformerEncoder(Encoder):
    """Every token attends to every real token. No state is the last, so the summary C is their mean."""

    def __init__(
        self,
        *,
        new_self_attention: Callable[..., MultiheadAttention] = MultiheadAttention,
        embedding: Embedding,
        hidden_size: Width,
        layers: Depth = 1,
        heads: Count = 4,
        feed_forward_factor: Factor = 4,
        dropout: Rate = 0.0,
        norm_first: bool = False,
        reverse_source: bool = False,
    ) -> None:
        super().__init__()
        self.size = hidden_size
        self.reverse_source = reverse_source
        self.embedding = embedding
        self.positioned = Positioned(embedding.embedding_dim, hidden_size, dropout)
        new_own = partial(new_self_attention, query_size=hidden_size, state_size=hidden_size, heads=heads)
        self.layers = nn.ModuleList(
            EncoderLayer(new_own(), hidden_size, feed_forward_factor * hidden_size, dropout, norm_first)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(hidden_size) if norm_first else nn.Identity()

    def forward(self, source: Tensor) -> Encoded:
        mask = source != PAD
        lengths = mask.sum(1, keepdim=True)
        positions = torch.arange(source.shape[1], device=source.device)
        if self.reverse_source:  # order lies in the positions alone, so the tokens can stay where they are
            positions = lengths - 1 - positions
        states = self.positioned(self.embedding(source), positions)
        for layer in self.layers:
            states = layer(states, mask)
        states = self.norm(states) * mask[..., None]
        return Encoded(states, mask, states.sum(1) / lengths)


class TransformerState(NamedTuple):
    """The cache that lets a step compute only its own token. Never changed in place.

    As in a recurrent decoder's `State`, the N rows are grouped by sentence, equally many for each of the B.
    """

    mask: Tensor  # [B,S] true at the source's real tokens
    sources: tuple[Heads, ...]  # for each layer [B,heads,S,d]; a sentence's hypotheses share them
    pasts: tuple[Past, ...]  # for each layer [N,heads,t,d]: the t tokens that each hypothesis has read

    def select(self, rows: Tensor, sentences: Tensor | None = None) -> "TransformerState":
        """The state of these `rows`, which may repeat. Given `sentences`, only their sources are kept."""
        pasts = tuple(past.select(rows) for past in self.pasts)
        if sentences is None:
            return self._replace(pasts=pasts)
        sources = tuple(source.select(sentences) for source in self.sources)
        return TransformerState(self.mask.index_select(0, sentences), sources, pasts)

    def with_room(self, room: int) -> "TransformerState":
        """The same state in shapes that do not change until it has read `room` tokens."""
        return self._replace(pasts=tuple(HeadsBuffer.holding(cast(Heads, past), room) for past in self.pasts))


@register("decoder", "transformer")
class TransformerDecoder(Decoder):
    """Each layer attends to the target so far, and then to the source with an attention of its own."""

    attention_type = MultiheadAttention

    def __init__(
        self,
        *,
        new_attention: Callable[[], MultiheadAttention],
        new_self_attention: Callable[..., MultiheadAttention] = MultiheadAttention,
        embedding: Embedding,
        hidden_size: Width,
        layers: Depth = 1,
        heads: Count = 4,
        feed_forward_factor: Factor = 4,
        dropout: Rate = 0.0,
        norm_first: bool = False,
    ) -> None:
        super().__init__()
        self.size = hidden_size
        self.embedding = embedding
        self.positioned = Positioned(embedding.embedding_dim, hidden_size, dropout)
        inner_size = feed_forward_factor * hidden_size
        new_own = partial(new_self_attention, query_size=hidden_size, state_size=hidden_size, heads=heads)
        self.layers = nn.ModuleList(
            DecoderLayer(new_attention(), new_own(), hidden_size, inner_size, dropout, norm_first)
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(hidden_size) if norm_first else nn.Identity()

    def start(self, encoded: Encoded) -> TransformerState:
        """Every layer's keys and values of the source, and an empty past, with one row for each sentence."""
        layers = cast(list[DecoderLayer], self.layers)
        nothing = encoded.states.new_empty(len(encoded.states), 0, self.size)
        sources = tuple(layer.attention.remember(encoded.states) for layer in layers)
        pasts = tuple(layer.self_attention.remember(nothing) for layer in layers)
        return TransformerState(encoded.mask, sources, pasts)

    def forward(self, tokens: Tensor, state: TransformerState) -> tuple[Tensor, Tensor, TransformerState]:
        """The weights are the top layer's, averaged over its heads."""
        past, count = state.pasts[0], tokens.shape[1]
        positions = past.length + torch.arange(count, device=tokens.device)
        room = past.keys.shape[2] if isinstance(past, HeadsBuffer) else past.length + count
        # [T,room]. A token sees none after it, and so a real one never sees the target's padding.
        causal = torch.arange(room, device=tokens.device) <= positions[:, None]
        features = self.positioned(self.embedding(tokens), positions)
        pasts = []
        for layer, past, source in zip(self.layers, state.pasts, state.sources, strict=True):
            features, weights, past = layer(features, past, causal, source, state.mask)
            pasts.append(past)
        return (
            self.norm(features),
            weights.mean(1).view(*tokens.shape, -1),
            state._replace(pasts=tuple(pasts)),
        )
