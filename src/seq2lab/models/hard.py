"""Exact hard attention (Wu, Shapiro and Cotterell 2018; monotonic, Wu and Cotterell 2019).

Each token y_t is written from one source position a_t, and the likelihood sums over all alignments a:

    p(y) = Σ_a Π_t p(a_t | a_{t-1}) p(y_t | a_t)

No state s_t depends on a, so this is a hidden Markov model, and the forward algorithm gives the sum exactly.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from seq2lab.core.registry import register
from seq2lab.data.tokenizer import EOS, PAD
from seq2lab.errors import UserError
from seq2lab.models.attention import Attention, Memory, NoAttention
from seq2lab.models.cells import CellName
from seq2lab.models.copy import TINY
from seq2lab.models.decoders import Carry, RecurrentDecoder, State, Step
from seq2lab.models.embedding import Embedding
from seq2lab.models.encoders import Encoded
from seq2lab.models.output import OutputLayer
from seq2lab.settings import Depth, Rate, Width

NEVER = -1e9  # stands for log 0, whose gradient would be no number


@register("decoder", "hard")
class HardDecoder(RecurrentDecoder):
    """s_t = cell(s_{t-1}, [y_{t-1} ; C]), so each step sees the tags in the summary C.

    p(a_t = j | a_{t-1}) ∝ the attention's weight at j for the query s_t; if `monotonic`, 0 for j < a_{t-1}.
    p(y_t | a_t = j) is the output layer's, for the features tanh(W s_t + U h_j).
    The decoder's features are log p(y_t | y_<t), and its weights the posterior p(a_t | y).
    """

    def __init__(
        self,
        *,
        attention: Attention,
        new_output: Callable[..., OutputLayer],
        embedding: Embedding,
        state_size: int,
        hidden_size: Width,
        cell: CellName = "lstm",
        layers: Depth = 1,
        dropout: Rate = 0.0,
        monotonic: bool = True,
    ) -> None:
        super().__init__(
            attention, embedding,
            state_size=state_size, context_size=state_size, cell=cell, size=hidden_size, layers=layers,
            dropout=dropout,
        )  # fmt: skip
        self.size, self.monotonic = embedding.num_embeddings, monotonic
        self.W = nn.Linear(hidden_size, hidden_size)
        self.U = nn.Linear(state_size, hidden_size, bias=False)
        self.emit = new_output(feature_size=hidden_size)
        if self.emit.copies or self.emit.is_sparse:
            raise UserError(
                "The hard decoder's outputs are neither copied nor sparse. Choose model/output=softmax."
            )

    @classmethod
    def can_use(cls, attention: type[Any]) -> bool:
        """It needs weights that do not depend on those of earlier steps."""
        return getattr(attention, "start", None) is Attention.start and not issubclass(attention, NoAttention)

    def start(self, encoded: Encoded) -> State:
        """The carry holds log p(a_t, y_t | y_<t) as [N,S,V]. The start token is at the first position."""
        memory, carry = super().start(encoded)
        later = torch.arange(memory.mask.shape[1], device=memory.mask.device) > 0
        joint = (NEVER * later[:, None]).expand(len(memory.mask), -1, self.size)
        return State(memory, carry._replace(feed=self.dropout(encoded.summary), attention=joint))

    def step(self, from_token: Tensor, memory: Memory, carry: Carry) -> Step:
        carry = carry._replace(cells=self.cells(from_token, carry.feed, carry.cells))
        return Step(carry.top, None, carry)

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        states, _, (memory, carry) = super().forward(tokens, state)
        queries = states.reshape(len(memory.mask), -1, states.shape[-1])  # [B,Q,H], each sentence's together
        moves = self.transitions(queries, memory).flatten(0, 1).unflatten(0, tokens.shape)
        emissions = self.emissions(queries, memory).flatten(0, 1).unflatten(0, tokens.shape)
        following = nn.functional.pad(tokens[:, 1:], (0, 1), value=EOS)  # a target ends with the end token
        written, is_over = _at(emissions, following), (tokens == EOS) | (tokens == PAD)
        assert carry.attention is not None
        prior = forward_algorithm(_at(carry.attention, tokens[:, 0]), moves, written)
        rest = backward_algorithm(moves, written.masked_fill(is_over[..., None], 0))
        with torch.autocast(tokens.device.type, enabled=False):
            mixed = (prior.exp()[:, :, None] @ emissions.exp())[:, :, 0]
        carry = carry._replace(attention=prior[:, -1, :, None] + emissions[:, -1])
        return mixed.clamp(min=TINY).log(), (prior + rest).softmax(-1), State(memory, carry)

    def transitions(self, queries: Tensor, memory: Memory) -> Tensor:
        """log p(a_t = j | a_{t-1} = i), as [B,Q,S,S]."""
        _, weights, _ = self.attention(queries, memory, None)
        logits = weights.to(torch.promote_types(weights.dtype, torch.float32)).clamp(min=TINY).log()
        i = torch.arange(logits.shape[-1], device=logits.device)[:, None]
        allowed = memory.mask[:, None] & (i <= i.T) if self.monotonic else memory.mask[:, None]
        return torch.where(allowed[:, None], logits[:, :, None], NEVER).log_softmax(-1)

    def emissions(self, queries: Tensor, memory: Memory) -> Tensor:
        """log p(y_t | a_t = j), as [B,Q,S,V]."""
        from_states, from_source = self.W(self.dropout(queries)), self.U(self.dropout(memory.states))
        features = torch.tanh(from_states[:, :, None] + from_source[:, None])
        return self.emit(features.flatten(1, 2), None, None).unflatten(1, features.shape[1:3])


def forward_algorithm(alpha: Tensor, moves: Tensor, written: Tensor) -> Tensor:
    """log p(a_t | y_<t) as [N,T,S], from the logarithms of p(a_0, y_0), p(a_t | a_{t-1}) and p(y_t | a_t)."""
    priors = []
    for move, emission in zip(moves.unbind(1), written.unbind(1), strict=True):
        priors.append((alpha.log_softmax(-1)[..., None] + move).logsumexp(1))
        alpha = priors[-1] + emission
    return torch.stack(priors, 1)


def backward_algorithm(moves: Tensor, written: Tensor) -> Tensor:
    """log p(y_t, y_{t+1}, ... | a_t), as [N,T,S]."""
    betas = [written[:, -1]]
    for move, emission in zip(moves.unbind(1)[:0:-1], written.unbind(1)[-2::-1], strict=True):
        betas.append(emission + (move + betas[-1][:, None]).logsumexp(-1))
    return torch.stack(betas[::-1], 1)


def _at(table: Tensor, tokens: Tensor) -> Tensor:
    """The entries [...,S] of `table` [...,S,V] at `tokens` [...]."""
    return table.gather(-1, tokens[..., None, None].expand(*table.shape[:-1], 1))[..., 0]
