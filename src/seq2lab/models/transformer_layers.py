"""The parts of a Transformer (Vaswani et al. 2017): its inputs with their positions, and its layers."""

import torch
from torch import Tensor, nn

from seq2lab.models.multihead import Heads, MultiheadAttention, Past


def sinusoids(positions: Tensor, size: int) -> Tensor:
    """For `positions` [...], vectors [...,size]: sin and cos, in turn, of position / 10000^(2i / size).

    They are computed rather than looked up, so no sentence is too long.
    """
    angles = positions[..., None] * 10_000 ** (-torch.arange(0, size, 2, device=positions.device) / size)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)[..., :size]


class Positioned(nn.Module):
    """Attention ignores order, so the lowest layer reads each embedding plus its position's vector."""

    def __init__(self, embedding_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.resize = nn.Linear(embedding_size, size, bias=False) if embedding_size != size else nn.Identity()
        self.dropout = nn.Dropout(dropout)

    def forward(self, embedded: Tensor, positions: Tensor) -> Tensor:
        """`embedded` [B,S,E] at `positions` [B,S] or [S], giving [B,S,H]."""
        vectors = self.resize(embedded)
        return self.dropout(vectors + sinusoids(positions, vectors.shape[-1]))


class Residual(nn.Module):
    """The path around a sublayer f: norm(x + f(x)) as in the paper or, if `norm_first`, x + f(norm(x))."""

    def __init__(self, size: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        self.dropout = nn.Dropout(dropout)
        self.norm_first = norm_first

    def enter(self, x: Tensor) -> Tensor:
        """What f reads."""
        return self.norm(x) if self.norm_first else x

    def forward(self, x: Tensor, from_f: Tensor) -> Tensor:
        x = x + self.dropout(from_f)
        return x if self.norm_first else self.norm(x)


class Layer(nn.Module):
    """What the layers of both halves have: self-attention first, and a feed-forward network last."""

    def __init__(
        self, self_attention: MultiheadAttention, size: int, inner_size: int, dropout: float, norm_first: bool
    ) -> None:
        super().__init__()
        self.self_attention = self_attention
        self.around_self = Residual(size, dropout, norm_first)
        self.network = nn.Sequential(nn.Linear(size, inner_size), nn.ReLU(), nn.Linear(inner_size, size))
        self.around_network = Residual(size, dropout, norm_first)

    def attend_to_self(self, x: Tensor, allowed: Tensor, past: Past | None = None) -> tuple[Tensor, Past]:
        """`x` [N,T,H] attends to the `past` positions and to itself. Also returns all that it saw."""
        query = self.around_self.enter(x)
        own = self.self_attention.remember(query)
        seen = own if past is None else past.extended(own)
        context, _ = self.self_attention(query, seen, allowed, need_weights=False)
        return self.around_self(x, context), seen

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.around_network(x, self.network(self.around_network.enter(x)))


class EncoderLayer(Layer):
    """Self-attention over the whole source, and then the feed-forward network."""

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """The next states [B,S,H], from `x` [B,S,H] and the source's `mask` [B,S]."""
        x, _ = self.attend_to_self(x, mask[:, None, None])
        return self.feed_forward(x)


class DecoderLayer(Layer):
    """Causal self-attention, then `attention` to the source, and then the feed-forward network."""

    def __init__(
        self,
        attention: MultiheadAttention,
        self_attention: MultiheadAttention,
        size: int,
        inner_size: int,
        dropout: float,
        norm_first: bool,
    ) -> None:
        super().__init__(self_attention, size, inner_size, dropout, norm_first)
        self.attention = attention
        self.around_attention = Residual(size, dropout, norm_first)

    def forward(
        self, x: Tensor, past: Past, causal: Tensor, source: Heads, mask: Tensor
    ) -> tuple[Tensor, Tensor, Past]:
        """From `x` [N,T,H]: the next states [N,T,H], the weights [B,heads,Q,S], and the longer past."""
        x, past = self.attend_to_self(x, causal, past)
        # The N/B hypotheses of a sentence, at all their T steps, are Q queries to its one source.
        query = self.around_attention.enter(x).reshape(len(mask), -1, x.shape[-1])
        context, weights = self.attention(query, source, mask[:, None, None])
        x = self.around_attention(x, context.reshape(x.shape))
        return self.feed_forward(x), weights, past
