"""Decoders. They share one time loop, and differ in the order of the equations in `step`."""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.models.attention import Attention, Memory, NoAttention
from seq2lab.models.cells import CellName, CellStack, CellState
from seq2lab.models.embedding import Embedding
from seq2lab.models.encoders import Encoded
from seq2lab.settings import Depth, Rate, Width


class Decoder(nn.Module):
    """The base class of decoders. A subclass sets `size` and writes `start` and `forward`.

    A constructor may ask for the keywords `embedding`, `state_size` (the encoder's D) and either `attention`
    or `new_attention`, which makes one at each call. Its other keywords are settings, among which
    `hidden_size` is the size of the attention's queries.
    """

    size: int  # H, of the features
    attention_type: type[nn.Module] = Attention  # the attentions that it can use

    @classmethod
    def can_use(cls, attention: type) -> bool:
        return issubclass(attention, cls.attention_type)

    def start(self, encoded: Encoded) -> Any:
        """The first state, with one row for each sentence. It has `select`, as `State` does."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, state: Any) -> tuple[Tensor, Tensor | None, Any]:
        """Read `tokens` [N,T]: features [N,T,H] that predict the next, weights [N,T,S], the new state."""
        raise NotImplementedError


class Carry(NamedTuple):
    """The part of the state that each of the N hypotheses has for itself."""

    cells: tuple[CellState, ...]  # one for each layer
    feed: Tensor | None  # [N,H] Luong's a_{t-1}
    attention: Tensor | None  # [N,...] the attention's own carry

    @property
    def top(self) -> Tensor:
        """s, the state of the top layer [N,H]."""
        return self.cells[-1][0]

    def select(self, rows: Tensor) -> "Carry":
        cells = tuple(tuple(part.index_select(0, rows) for part in cell) for cell in self.cells)
        return Carry(cells, *(None if part is None else part.index_select(0, rows) for part in self[1:]))


class State(NamedTuple):
    """Never changed in place. Its N rows are grouped by sentence, equally many for each of the B."""

    memory: Memory
    carry: Carry

    def select(self, rows: Tensor, sentences: Tensor | None = None) -> "State":
        """The state of these `rows`, which may repeat. Given `sentences`, only their memory is kept."""
        if sentences is None:
            return State(self.memory, self.carry.select(rows))
        return State(
            Memory(*(part.index_select(0, sentences) for part in self.memory)), self.carry.select(rows)
        )


class Step(NamedTuple):
    """What one step of a recurrent decoder gives."""

    output: Tensor  # [N,·] what `read_out` needs from this step
    weights: Tensor | None  # [N,S]
    carry: Carry


class RecurrentDecoder(Decoder):
    """The bridge from the encoder and the time loop, for training and search alike."""

    def __init__(
        self,
        attention: Attention,
        embedding: Embedding,
        *,
        state_size: int,
        context_size: int,
        cell: CellName,
        size: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.size = size
        self.attention = attention
        self.embedding = embedding
        self.dropout = nn.Dropout(dropout)
        self.bridge = nn.Linear(state_size, layers * size)
        self.cells = CellStack(
            cell=cell,
            input_size=embedding.embedding_dim,
            context_size=context_size,
            size=size,
            layers=layers,
            dropout=dropout,
        )

    def start(self, encoded: Encoded) -> State:
        """s_0 = tanh(W C), with one row for each sentence."""
        memory = self.attention.remember(encoded)
        cells = self.cells.start(torch.tanh(self.bridge(encoded.summary)))
        return State(memory, Carry(cells, None, self.attention.start(memory)))

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, Tensor | None, State]:
        embedded, from_tokens = self.embed(tokens)
        memory, carry = state
        outputs, all_weights = [], []
        for from_token in from_tokens.unbind(1):
            output, weights, carry = self.step(from_token, memory, carry)
            outputs.append(output)
            if weights is not None:
                all_weights.append(weights)
        features = self.read_out(torch.stack(outputs, 1), embedded)
        return features, torch.stack(all_weights, 1) if all_weights else None, State(memory, carry)

    def embed(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The tokens' embeddings y, and their share W y + b of the cell's gates."""
        embedded = self.dropout(self.embedding(tokens))
        return embedded, self.cells.lowest.input(embedded)

    def step(self, from_token: Tensor, memory: Memory, carry: Carry) -> Step:
        """One step. `from_token` [N,gates·H] is the share of y_{t-1} in the cell's gates."""
        raise NotImplementedError

    def read_out(self, outputs: Tensor, embedded: Tensor) -> Tensor:
        """The work that no later step waits for, done for all steps at once."""
        return outputs

    def attend(self, memory: Memory, carry: Carry) -> tuple[Tensor, Tensor | None, Carry]:
        """Attend with the carry's top state as the query: context [N,D], weights [N,S], carry."""
        query = carry.top.unflatten(0, (len(memory.mask), -1))
        context, weights, kept = self.attention(query, memory, carry.attention)
        weights = None if weights is None else weights.flatten(0, 1)
        return context.flatten(0, 1), weights, carry._replace(attention=kept)


@register("decoder", "plain")
class PlainDecoder(RecurrentDecoder):
    """Sutskever et al. 2014: s_t = cell(s_{t-1}, y_{t-1}). The source enters only through s_0."""

    attention_type = NoAttention

    def __init__(
        self,
        *,
        attention: Attention,
        embedding: Embedding,
        state_size: int,
        hidden_size: Width,
        cell: CellName = "lstm",
        layers: Depth = 1,
        dropout: Rate = 0.0,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(
            attention, embedding,
            state_size=state_size, context_size=0, cell=cell, size=hidden_size, layers=layers,
            dropout=dropout,
        )  # fmt: skip
        self.norm = nn.LayerNorm(hidden_size) if layer_norm else nn.Identity()

    def step(self, from_token: Tensor, memory: Memory, carry: Carry) -> Step:
        carry = carry._replace(cells=self.cells(from_token, None, carry.cells))
        return Step(carry.top, None, carry)

    def read_out(self, outputs: Tensor, embedded: Tensor) -> Tensor:
        return self.dropout(self.norm(outputs))


@register("decoder", "bahdanau")
class BahdanauDecoder(RecurrentDecoder):
    """Bahdanau et al. 2014: attend first, with the previous state.

    c_t = attend(s_{t-1}), then s_t = cell(s_{t-1}, [y_{t-1} ; c_t]).
    The output comes from s_t alone or, with `deep_output`, from tanh(W [s_t ; c_t ; y_{t-1}]).
    With "maxout" it is the paper's: W has twice the rows, and the larger of each pair replaces the tanh.
    """

    def __init__(
        self,
        *,
        attention: Attention,
        embedding: Embedding,
        state_size: int,
        hidden_size: Width,
        cell: CellName = "lstm",
        layers: Depth = 1,
        dropout: Rate = 0.0,
        layer_norm: bool = False,
        deep_output: bool | Literal["maxout"] = False,
    ) -> None:
        super().__init__(
            attention, embedding,
            state_size=state_size, context_size=state_size, cell=cell, size=hidden_size, layers=layers,
            dropout=dropout,
        )  # fmt: skip
        joined_size = hidden_size + state_size + embedding.embedding_dim
        self.maxout = deep_output == "maxout"
        self.join = nn.Linear(joined_size, hidden_size * (2 if self.maxout else 1)) if deep_output else None
        unnormed = nn.Tanh() if deep_output is True else nn.Identity()
        self.squash = nn.LayerNorm(hidden_size) if layer_norm else unnormed

    def step(self, from_token: Tensor, memory: Memory, carry: Carry) -> Step:
        context, weights, carry = self.attend(memory, carry)
        carry = carry._replace(cells=self.cells(from_token, context, carry.cells))
        output = carry.top if self.join is None else torch.cat([carry.top, context], -1)
        return Step(output, weights, carry)

    def read_out(self, outputs: Tensor, embedded: Tensor) -> Tensor:
        if self.join is not None:
            outputs = self.join(torch.cat([outputs, embedded], -1))
        if self.maxout:
            outputs = torch.maximum(*outputs.chunk(2, -1))
        return self.dropout(self.squash(outputs))


@register("decoder", "luong")
class LuongDecoder(RecurrentDecoder):
    """Luong et al. 2015: step first, then attend with the new state.

    s_t = cell(s_{t-1}, [y_{t-1} ; a_{t-1}]), then c_t = attend(s_t), and a_t = tanh(W [s_t ; c_t]).
    The output comes from a_t. Without `input_feeding`, the cell does not see a_{t-1}.
    """

    def __init__(
        self,
        *,
        attention: Attention,
        embedding: Embedding,
        state_size: int,
        hidden_size: Width,
        cell: CellName = "lstm",
        layers: Depth = 1,
        dropout: Rate = 0.0,
        layer_norm: bool = False,
        input_feeding: bool = True,
    ) -> None:
        super().__init__(
            attention, embedding,
            state_size=state_size, context_size=hidden_size if input_feeding else 0, cell=cell,
            size=hidden_size, layers=layers, dropout=dropout,
        )  # fmt: skip
        self.input_feeding = input_feeding
        self.join = nn.Linear(hidden_size + state_size, hidden_size, bias=False)
        self.squash = nn.LayerNorm(hidden_size) if layer_norm else nn.Tanh()

    def start(self, encoded: Encoded) -> State:
        memory, carry = super().start(encoded)
        return State(memory, carry._replace(feed=torch.zeros_like(carry.top) if self.input_feeding else None))

    def step(self, from_token: Tensor, memory: Memory, carry: Carry) -> Step:
        carry = carry._replace(cells=self.cells(from_token, carry.feed, carry.cells))
        context, weights, carry = self.attend(memory, carry)
        attentional = self.dropout(self.squash(self.join(torch.cat([carry.top, context], -1))))
        return Step(attentional, weights, carry._replace(feed=attentional if self.input_feeding else None))
