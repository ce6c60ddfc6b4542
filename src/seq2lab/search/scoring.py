"""What counts as a translation and what it scores: the same for every search."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import BOS, EOS, PAD
from seq2lab.search.prefixes import Length, last, may_be_below
from seq2lab.search.repeats import would_repeat

LARGEST_DIVISOR = 1e30  # a long limit to a high power would overflow float32
IMPOSSIBLE = -1e4  # stands for log 0, where a search must take a token that has no probability

Constraint = Literal["min_length", "no_repeat_ngram", "sparse_output"]


class Hypothesis(NamedTuple):
    """A finished translation of one sentence."""

    tokens: list[int]  # without the end token
    log_prob: float
    score: float
    proven: bool | None = None  # to be the best of all; only exact search says
    cut: bool = False  # by the length limit


class Scoring(NamedTuple):
    """score = log-probability / length^length_penalty, the end token counted in both.

    Constraints only rule tokens out, so a log-probability stays the model's. Where they conflict, the forced
    prefix comes first, then the length limit, then the blocking of n-grams, and the minimum length last.
    A prefix that nothing may follow, as can happen under sparse outputs, ends there as a last resort.
    """

    length_penalty: float
    limits: Tensor  # [B] the greatest length for each sentence; there the end token is forced
    banned: Tensor  # tokens that are never written
    # The range of `limits`, known to the host so that a step need not ask the device.
    shortest_limit: int
    longest_limit: int
    min_lengths: Tensor  # [B] tokens before the end token
    min_length: int  # none of them is greater
    no_repeat_ngram: int  # no run of so many words comes twice; 0 blocks none
    word_starts: Tensor | None  # [V] the tokens that start a word; None if each token counts as one
    forced: Tensor  # [B,P] the tokens that each translation begins with, padded

    @classmethod
    def create(
        cls,
        limits: Sequence[int],
        length_penalty: float = 0.0,
        banned: Sequence[int] = (PAD, BOS),
        device: torch.device | str = "cpu",
        *,
        min_length: int = 0,
        min_lengths: Sequence[int] | None = None,
        no_repeat_ngram: int = 0,
        word_starts: Tensor | None = None,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> "Scoring":
        """`min_lengths` lower `min_length` for each sentence."""
        prefixes = prefixes or [[]] * len(limits)
        limits = [max(limit, len(prefix) + 1) for limit, prefix in zip(limits, prefixes, strict=True)]
        forced = pad(prefixes)[:, :-1]
        forced[forced == EOS] = PAD  # a prefix is to be continued
        return cls(
            length_penalty,
            torch.tensor(limits, device=device),
            torch.tensor(banned, dtype=torch.long, device=device),
            min(limits),
            max(limits),
            torch.tensor(min_lengths or [min_length] * len(limits), device=device),
            min_length,
            no_repeat_ngram,
            word_starts,
            torch.tensor(forced, device=device),
        )

    def select(self, sentences: Tensor) -> "Scoring":
        return self._replace(
            limits=self.limits[sentences],
            min_lengths=self.min_lengths[sentences],
            forced=self.forced[sentences],
        )

    def score(self, log_prob: Tensor, length: Length) -> Tensor:
        return log_prob / self._divisor(length)

    def bound(self, log_prob: Tensor) -> Tensor:
        """The most that any continuation of prefixes with `log_prob` [B,K] can score."""
        return log_prob / self._divisor(self.limits[:, None])

    def floor(self, score: Tensor) -> Tensor:
        """The inverse of `bound`: the log-probability that a prefix must exceed to beat `score` [B,K]."""
        return score * self._divisor(self.limits[:, None])

    def constrain(self, log_probs: Tensor, prefixes: Tensor, written: Length | None = None) -> Tensor:
        """Rule out, in place, the entries of `log_probs` [B,K,V] that may not follow `prefixes` [B,K,t].

        Give `written` if only so many of the t tokens count.
        """
        written = prefixes.shape[-1] if written is None else written
        log_probs.index_fill_(-1, self.banned, -torch.inf)
        forced = None
        if may_be_below(written, self.forced.shape[1]):
            forced = last(self.forced, written + 1, 1)[..., None]  # [B,1,1]
        if 0 < self.no_repeat_ngram <= prefixes.shape[-1]:
            repeats = would_repeat(prefixes, written, self.no_repeat_ngram, self.word_starts)
            repeats = repeats if forced is None else repeats & (forced == PAD)
            log_probs.scatter_add_(-1, prefixes, _ruled_out(repeats, log_probs))
        if forced is not None:
            _allow_only(log_probs, forced, forced != PAD)
        if isinstance(written, Tensor) or written + 1 >= self.shortest_limit:
            limits = self.limits[:, None, None]
            _allow_only(log_probs, torch.full_like(limits, EOS), limits <= written + 1)
        if may_be_below(written, self.min_length):
            is_early = (self.min_lengths > written) & (self.limits > written + 1)
            log_probs[..., EOS].masked_fill_(is_early[:, None], -torch.inf)
        ends = log_probs[..., EOS]
        # Only a CPU can ask cheaply.
        if isinstance(written, Tensor) or not ends.is_cpu or ends.isneginf().any():
            ends.masked_fill_(log_probs.amax(-1) == -torch.inf, IMPOSSIBLE)
        return log_probs

    def _divisor(self, length: Length) -> float | Tensor:
        if isinstance(length, int):
            return divisor(length, self.length_penalty)
        return (length.float() ** self.length_penalty).clamp(max=LARGEST_DIVISOR)


def divisor(length: int, length_penalty: float) -> float:
    return min(length**length_penalty, LARGEST_DIVISOR)


def marking_cuts(found: list[list[Hypothesis]], scoring: Scoring) -> list[list[Hypothesis]]:
    return [
        [each._replace(cut=len(each.tokens) + 1 >= limit) for each in hypotheses]
        for hypotheses, limit in zip(found, scoring.limits.tolist(), strict=True)
    ]


def _ruled_out(where: Tensor, log_probs: Tensor) -> Tensor:
    """What to add to `log_probs`: -inf `where` it is true, and else 0."""
    return log_probs.new_zeros(where.shape).masked_fill_(where, -torch.inf)


def _allow_only(log_probs: Tensor, token: Tensor, sentences: Tensor) -> None:
    """Where `sentences` [B,1,1] is true, rule out all of `log_probs` [B,K,V] but `token` [B,1,1]."""
    token = token.expand(-1, log_probs.shape[1], -1)
    allowed = log_probs.gather(-1, token)
    allowed = allowed.masked_fill(sentences & allowed.isneginf(), IMPOSSIBLE)
    log_probs.add_(_ruled_out(sentences, log_probs)).scatter_(-1, token, allowed)


def forbidding(scoring: Scoring, prefix: Sequence[int], token: int) -> Constraint | None:
    """The constraint under which `token` may not follow `prefix`, if there is one. For one sentence."""
    if token == EOS:
        return "min_length" if len(prefix) < scoring.min_lengths.item() else None
    if not 0 < scoring.no_repeat_ngram <= len(prefix) or token not in prefix:
        return None
    tokens = torch.tensor([[prefix]], device=scoring.limits.device)
    repeats = would_repeat(tokens, len(prefix), scoring.no_repeat_ngram, scoring.word_starts)
    return "no_repeat_ngram" if token in tokens[repeats] else None


def broken_by(scoring: Scoring, tokens: Sequence[int]) -> Constraint | None:
    """The first constraint that keeps a search from writing `tokens` and then ending."""
    found = (forbidding(scoring, tokens[:index], token) for index, token in enumerate([*tokens, EOS]))
    return next(filter(None, found), None)
