"""Which constraint of a search rules a token out. `Scoring.constrain` applies them, but does not say why."""

from collections.abc import Sequence
from typing import Literal

import torch

from seq2lab.data.tokenizer import EOS
from seq2lab.search.repeats import would_repeat
from seq2lab.search.scoring import Scoring

Constraint = Literal["min_length", "no_repeat_ngram"]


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
