"""Exact search: the best of all V^L sequences, without listing them (Stahlberg and Byrne 2019).

Log-probability only falls as a prefix grows, so a prefix whose bound is below the best finished score is
cut. What is left, the frontier, is expanded a piece at a time. A sentence whose frontier runs empty is
proven; one whose frontier outgrows the budget is given up, and keeps the best found by then.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seq2lab.data.tokenizer import BOS, EOS
from seq2lab.search.scoring import Hypothesis, Scoring
from seq2lab.search.stepper import Stepper
from seq2lab.search.stopping import stop_if_unwanted

PIECE = 256  # prefixes in one step of the model


class Piece(NamedTuple):
    """N prefixes of one length, in the order of their sentences, that wait to be expanded."""

    sentences: Tensor  # [N]
    tokens: Tensor  # [N,1+t] the start token, then the prefix
    log_probs: Tensor  # [N]
    parents: Tensor  # [N] the rows of `state` that they continue
    state: Any  # shared with other pieces, so that waiting takes little memory
    group: int  # the rows that `state` has for each of its copies of a source


def exact_search(
    stepper: Stepper, source: Tensor, scoring: Scoring, seeds: Sequence[Hypothesis], budget: int
) -> list[Hypothesis]:
    """The best translation of each sentence of `source` [B,S], and whether it is proven.

    `seeds` are the translations to beat, one each: the better they are, the more is cut.
    A sentence may put `budget` prefixes on the frontier.
    """
    return _Search(stepper, scoring, seeds, budget).run(source)


class _Search:
    def __init__(self, stepper: Stepper, scoring: Scoring, seeds: Sequence[Hypothesis], budget: int) -> None:
        self.stepper = stepper
        self.scoring = scoring
        self.best = list(seeds)
        self.to_beat = torch.tensor([seed.score for seed in seeds], device=scoring.limits.device)
        self.budget_left = torch.full_like(scoring.limits, budget)  # below 0 once a sentence is given up

    def run(self, source: Tensor) -> list[Hypothesis]:
        sentences = torch.arange(len(source), device=source.device)
        starts, zeros = torch.full_like(sentences, BOS)[:, None], torch.zeros_like(self.to_beat)
        # Depth first: only the states along one path wait in memory, and good endings are met early.
        stack = _split(Piece(sentences, starts, zeros, sentences, self.stepper.start(source), 1))
        while stack:
            stop_if_unwanted()
            piece = stack.pop()
            hopeful = piece.log_probs > self._floors(piece.sentences)
            piece = _take(piece, hopeful & (self.budget_left[piece.sentences] >= 0))
            if len(piece.sentences):
                stack += _split(self._expand(piece))
        return [
            best._replace(proven=left >= 0)
            for best, left in zip(self.best, self.budget_left.tolist(), strict=True)
        ]

    def _expand(self, piece: Piece) -> Piece:
        """Try the end token after each prefix, and return the longer prefixes that might still win."""
        # Rows of one sentence share its source. In a mixed piece each row takes a copy, as if it were alone.
        group = len(piece.sentences) if piece.sentences[0] == piece.sentences[-1] else 1
        state = self.stepper.select(piece.state, piece.parents, (piece.parents // piece.group)[::group])
        log_probs, state = self.stepper.step(piece.tokens[:, -1], state)
        scoring = self.scoring.select(piece.sentences)
        log_probs = scoring.constrain(log_probs[:, None], piece.tokens[:, None, 1:])[:, 0]
        self._finish(piece, piece.log_probs + log_probs[:, EOS])

        log_probs[:, EOS] = -torch.inf
        hopeful = log_probs > (self._floors(piece.sentences) - piece.log_probs)[:, None]
        parents, tokens = hopeful.nonzero().unbind(1)
        self.budget_left -= piece.sentences[parents].bincount(minlength=len(self.best))
        affordable = self.budget_left[piece.sentences[parents]] >= 0
        parents, tokens = parents[affordable], tokens[affordable]
        extended = torch.cat([piece.tokens[parents], tokens[:, None]], 1)
        totals = piece.log_probs[parents] + log_probs[parents, tokens]
        return Piece(piece.sentences[parents], extended, totals, parents, state, group)

    def _finish(self, piece: Piece, log_probs: Tensor) -> None:
        """Take those of the piece's prefixes that, ended with `log_probs` [N], beat the best so far."""
        scores = self.scoring.score(log_probs, piece.tokens.shape[1])
        for row in (scores > self.to_beat[piece.sentences]).nonzero()[:, 0].tolist():
            sentence, score = int(piece.sentences[row]), float(scores[row])
            if score > self.best[sentence].score:
                self.best[sentence] = Hypothesis(piece.tokens[row, 1:].tolist(), float(log_probs[row]), score)
                self.to_beat[sentence] = score

    def _floors(self, sentences: Tensor) -> Tensor:
        return self.scoring.floor(self.to_beat[:, None])[sentences, 0]


def _split(frontier: Piece) -> list[Piece]:
    """Pieces of at most PIECE rows, the likeliest of a sentence last, as the stack's top.

    Where a sentence is cut depends on its own prefixes alone, and so its result does not depend on its batch.
    """
    pieces: list[Tensor] = []
    mixed: list[Tensor] = []
    rows = torch.arange(len(frontier.sentences), device=frontier.sentences.device)
    for own in rows.split(frontier.sentences.unique_consecutive(return_counts=True)[1].tolist()):
        if len(own) > PIECE:
            pieces += reversed(own[frontier.log_probs[own].argsort(descending=True)].split(PIECE))
        elif mixed and len(mixed[-1]) + len(own) <= PIECE:
            mixed[-1] = torch.cat([mixed[-1], own])
        else:
            mixed.append(own)
    return [_take(frontier, rows) for rows in mixed + pieces]


def _take(piece: Piece, rows: Tensor) -> Piece:
    sentences, tokens, log_probs, parents, state, group = piece
    return Piece(sentences[rows], tokens[rows], log_probs[rows], parents[rows], state, group)
