"""Encoders: source tokens in, one state for each token out."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.data.tokenizer import PAD
from seq2lab.errors import UserError
from seq2lab.models.cells import CellName
from seq2lab.models.embedding import Embedding
from seq2lab.settings import Depth, Rate, Width

LAYERS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


class Encoded(NamedTuple):
    """What an encoder makes of B sources of up to S positions."""

    states: Tensor  # [B,S,D] h_1..h_S in reading order; zero at padding
    mask: Tensor  # [B,S] true at real tokens
    summary: Tensor  # [B,D] the fixed-length vector C


class Encoder(nn.Module):
    """The base class of encoders. A subclass sets `size` and writes `forward`.

    A constructor may ask for the keywords `embedding` and `reverse_source`; its other keywords are settings.
    """

    size: int  # D, of a state and of the summary

    def forward(self, source: Tensor) -> Encoded:
        """Encode `source` [B,S], padded on the right with PAD. Padding must not reach a real state."""
        raise NotImplementedError


@register("encoder", "rnn", cell="rnn", bidirectional=False)
@register("encoder", "gru", cell="gru", bidirectional=False)
@register("encoder", "lstm", cell="lstm", bidirectional=False)
@register("encoder", "birnn", cell="rnn", bidirectional=True)
@register("encoder", "bigru", cell="gru", bidirectional=True)
@register("encoder", "bilstm", cell="lstm", bidirectional=True)
class RecurrentEncoder(Encoder):
    """A stack of RNN, GRU or LSTM layers. With two directions, h_j = [forward_j ; backward_j].

    Each direction is a one-way layer that meets the padding only after the last real token, so padding
    never reaches a state. Packed sequences would do the same, but they miss torch's fused CPU kernel.
    """

    def __init__(
        self,
        *,
        embedding: Embedding,
        hidden_size: Width,
        cell: CellName = "lstm",
        bidirectional: bool = True,
        layers: Depth = 1,
        dropout: Rate = 0.0,
        summary: Literal["last", "mean"] = "last",
        reverse_source: bool = False,
        residual: bool = False,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        # For each direction, whether it reads from the right. Reversal is from Sutskever et al. 2014.
        self.from_right = [reverse_source, not reverse_source] if bidirectional else [reverse_source]
        if hidden_size % len(self.from_right):
            raise UserError(f"Two directions share hidden_size, so it cannot be {hidden_size}. Make it even.")
        self.size = hidden_size
        self.summary = summary
        self.residual = residual
        self.embedding = embedding
        embedding_size = embedding.embedding_dim
        self.dropout = nn.Dropout(dropout)
        self.layers = nn.ModuleList(
            nn.ModuleList(
                LAYERS[cell](input_size, hidden_size // len(self.from_right), batch_first=True)
                for _ in self.from_right
            )
            for input_size in [embedding_size] + [hidden_size] * (layers - 1)
        )
        resize = residual and embedding_size != hidden_size
        self.shortcut = nn.Linear(embedding_size, hidden_size, bias=False) if resize else nn.Identity()
        self.norm = nn.LayerNorm(hidden_size) if layer_norm else nn.Identity()

    def forward(self, source: Tensor) -> Encoded:
        mask = source != PAD
        lengths = mask.sum(1)
        embedded = self.dropout(self.embedding(source))
        states = self._read(0, embedded, lengths)
        for depth in range(1, len(self.layers)):
            above = self._read(depth, self.dropout(states), lengths)
            states = states + above if self.residual else above
        if self.residual:
            # Adding part of word j's embedding keeps state j specific to it, which sharpens attention.
            states = states + 0.25 * self.shortcut(embedded)
        states = self.norm(states) * mask[..., None]
        return Encoded(states, mask, self._summarise(states, lengths))

    def _read(self, depth: int, inputs: Tensor, lengths: Tensor) -> Tensor:
        """One layer over `inputs` [B,S,·], giving [B,S,D]."""
        # Autocast may give cuDNN's RNNs float16 when asked for bfloat16, and gradients would underflow.
        with torch.autocast("cuda", enabled=False):
            states = [
                reverse(self.recur(layer, reverse(inputs, lengths)), lengths)
                if from_right
                else self.recur(layer, inputs)
                for layer, from_right in zip(self.layers[depth].children(), self.from_right, strict=True)
            ]
        return torch.cat(states, -1)

    def recur(self, layer: nn.Module, inputs: Tensor) -> Tensor:
        """One direction of one layer, from the left."""
        return layer(inputs)[0]

    def _summarise(self, states: Tensor, lengths: Tensor) -> Tensor:
        """C: the mean of the states, or each direction's state after it has read the whole sentence."""
        if self.summary == "mean":
            return states.sum(1) / lengths[:, None]
        last = (lengths - 1)[:, None, None]
        directions = zip(states.chunk(len(self.from_right), -1), self.from_right, strict=True)
        return torch.cat(
            [own[:, :1] if from_right else own.take_along_dim(last, 1) for own, from_right in directions], -1
        ).squeeze(1)


def reverse(sequences: Tensor, lengths: Tensor) -> Tensor:
    """`sequences` [B,S,D] with the first `lengths` [B] positions of each row in reverse order."""
    count, width, _ = sequences.shape
    position = torch.arange(width, device=sequences.device)
    mirrored = torch.where(position < lengths[:, None], lengths[:, None] - 1 - position, position)
    starts = torch.arange(count, device=sequences.device)[:, None] * width
    return sequences.flatten(0, 1).index_select(0, (starts + mirrored).flatten()).view(sequences.shape)
