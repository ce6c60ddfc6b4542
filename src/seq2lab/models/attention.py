"""Attention: weights = softmax over real positions of score(q, h_j), and context c = Σ_j weights_j h_j.

B is sentences, S source positions, and Q the queries for each sentence: its hypotheses, during a search.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.errors import UserError
from seq2lab.models.encoders import Encoded
from seq2lab.models.normalisers import Normalising
from seq2lab.settings import Width


class Memory(NamedTuple):
    """What a decoder keeps of each source sentence. Its hypotheses share it, so it is never copied."""

    states: Tensor  # [B,S,D]
    keys: Tensor  # [B,S,Dk]
    mask: Tensor  # [B,S] true at real tokens
    summary: Tensor  # [B,D]


class Attention(Normalising):
    """The base class masks, normalises and sums. Most variants write only `score`, and perhaps `keys`.

    A constructor may ask for the keywords `query_size` and `state_size`; its other keywords are settings.
    """

    def keys(self, states: Tensor) -> Tensor:
        """The part of the score that depends only on `states` [B,S,D], computed once for a sentence."""
        return states

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        """`query` [B,Q,Dq] against `keys` [B,S,Dk], giving [B,Q,S]."""
        raise NotImplementedError

    def remember(self, encoded: Encoded) -> Memory:
        states, device = encoded.states, encoded.states.device.type
        if device != "meta" and torch.is_autocast_enabled(device) and states.dtype is torch.float32:
            states = states.to(torch.get_autocast_dtype(device))  # or every step would cast and keep a copy
        return Memory(states, self.keys(states), encoded.mask, encoded.summary)

    def start(self, memory: Memory) -> Tensor | None:
        """The first carry [B,...], for a variant that remembers its earlier steps."""
        return None

    def attend(
        self, query: Tensor, memory: Memory, carry: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """One step: the context [B,Q,D], the weights [B,Q,S] and the next carry [B·Q,...]."""
        weights = self.normalise(self.score(query, memory.keys), memory.mask[:, None])
        return weights @ memory.states, weights, carry

    def forward(
        self, query: Tensor, memory: Memory, carry: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Decoders call the module, so that its hooks see each step."""
        return self.attend(query, memory, carry)


@register("attention", "none")
class NoAttention(Attention):
    """c_t = C at every step: the fixed-length bottleneck of Cho et al. 2014."""

    def attend(self, query: Tensor, memory: Memory, carry: Tensor | None) -> tuple[Tensor, None, None]:
        return memory.summary[:, None].expand(-1, query.shape[1], -1), None, None


@register("attention", "dot")
class DotAttention(Attention):
    """score = qᵀh (Luong et al. 2015), divided by √d if `scaled`."""

    def __init__(self, *, query_size: int, state_size: int, scaled: bool = False) -> None:
        super().__init__()
        if query_size != state_size:
            raise UserError(
                f"Dot attention needs equal sizes, but the decoder has {query_size} and the encoder "
                f"{state_size}. Set both with model.hidden_size, or use model/attention=general."
            )
        self.scale = state_size**-0.5 if scaled else 1.0

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return query @ keys.mT * self.scale


@register("attention", "general")
class GeneralAttention(Attention):
    """score = qᵀWh (Luong et al. 2015), divided by √d if `scaled`."""

    def __init__(self, *, query_size: int, state_size: int, scaled: bool = False) -> None:
        super().__init__()
        self.W = nn.Linear(state_size, query_size, bias=False)
        self.scale = query_size**-0.5 if scaled else 1.0

    def keys(self, states: Tensor) -> Tensor:
        return self.W(states)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return query @ keys.mT * self.scale


@register("attention", "concat")
class ConcatAttention(Attention):
    """score = vᵀ tanh(W q + U h): the additive score of Bahdanau et al. 2014, which Luong calls concat."""

    def __init__(self, *, query_size: int, state_size: int, hidden_size: Width) -> None:
        super().__init__()
        self.W = nn.Linear(query_size, hidden_size, bias=False)
        self.U = nn.Linear(state_size, hidden_size, bias=False)
        self.v = nn.Linear(hidden_size, 1, bias=False)

    def keys(self, states: Tensor) -> Tensor:
        return self.U(states)

    def score(self, query: Tensor, keys: Tensor) -> Tensor:
        return self.v(torch.tanh(self.W(query).unsqueeze(2) + keys.unsqueeze(1))).squeeze(-1)
