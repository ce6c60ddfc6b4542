"""All that `seq2lab explain` shows of a sentence, as a plain record.

A token appears by its label, where a leading space starts a word. The end token's label is None, and a byte
that does not yet complete a character has an empty one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seq2lab.analysis.alignment.links import spell
from seq2lab.data.tokenizer import EOS, Tokenizer
from seq2lab.search.forced import ForcedToken, force
from seq2lab.search.scoring import Scoring
from seq2lab.search.stepper import Stepper
from seq2lab.search.trace import Candidate, Trace, trace_beam
from seq2lab.translator import Translator

RUNNERS_UP = 4
DIGITS = 5  # more would only make the page larger

Record = dict[str, Any]
Prefix = tuple[int, ...]


@dataclass(frozen=True)
class Explainer:
    """The searches of one sentence, by a network or by a table."""

    stepper: Stepper
    source: Tensor  # [1,S]
    scoring: Scoring
    label: Callable[[Prefix], str]  # of the last token; those before it are there to complete a character
    decode: Callable[[list[int]], str]
    attention: Callable[[list[int]], NDArray[np.float32] | None]  # [T,S], for an output without its end token

    def beams(self, sizes: Sequence[int]) -> list[Record]:
        traces = {size: trace_beam(self.stepper, self.source, self.scoring, size) for size in {1, *sizes}}
        greedy = self._force(traces[1].result.tokens)
        return [
            {
                "size": size,
                "text": self.decode(traces[size].result.tokens),
                "log_prob": traces[size].result.log_prob,
                "score": traces[size].result.score,
                "limit": self.scoring.longest_limit,
                "output": self._output(traces[size].result.tokens),
                "steps": self._tree(traces[size], greedy),
            }
            for size in sizes
        ]

    def _force(self, tokens: list[int]) -> list[ForcedToken]:
        target = torch.tensor([[*tokens, EOS]], device=self.source.device)
        return force(self.stepper, self.source, target, RUNNERS_UP)[0]

    def _label(self, path: Prefix) -> str | None:
        return None if path[-1] == EOS else self.label(path)

    def _output(self, tokens: list[int]) -> list[Record]:
        def option(index: int, token: int, log_prob: float) -> Record:
            label = self._label((*tokens[:index], token))
            return {"label": label, "probability": round(math.exp(log_prob), DIGITS)}

        weights = self.attention(tokens)
        return [
            {
                **option(index, forced.token, forced.log_prob),
                "runners_up": [option(index, *other) for other in forced.runners_up],
                "attention": None if weights is None else weights[index].astype(float).round(DIGITS).tolist(),
            }
            for index, forced in enumerate(self._force(tokens))
        ]

    def _tree(self, trace: Trace, greedy: list[ForcedToken]) -> list[list[Record]]:
        """Each step's candidates. `parent` is an index in the step before, at first the start token."""
        greedy_path, best_path = tuple(each.token for each in greedy), (*trace.result.tokens, EOS)
        paths: list[Prefix] = [()]
        live: dict[Prefix, tuple[int, float]] = {(): (0, 0.0)}
        steps = []
        for before, candidates in enumerate(trace.steps):
            extended = [(*paths[each.parent or 0], each.token) for each in candidates]
            greedy_prefix = greedy_path[: before + 1]
            if greedy_path[:before] in live and greedy_prefix not in extended:
                # It fell below the few dropped candidates that are traced, but the page must show its end.
                (parent, so_far), (token, own, _) = live[greedy_path[:before]], greedy[before]
                candidates = [*candidates, Candidate(parent, token, own, so_far + own, math.nan, "dropped")]
                extended.append(greedy_prefix)
            paths = extended
            rows = list(zip(candidates, paths, strict=True))
            live = {
                path: (row, each.log_prob) for row, (each, path) in enumerate(rows) if each.fate == "kept"
            }
            steps.append([self._node(*row, greedy_path, best_path) for row in rows])
        return steps

    def _node(self, candidate: Candidate, path: Prefix, greedy_path: Prefix, best_path: Prefix) -> Record:
        return {
            "parent": candidate.parent or 0,
            "label": self._label(path),
            "log_prob": round(candidate.token_log_prob, DIGITS),
            "total": round(candidate.log_prob, DIGITS),
            "score": round(candidate.score, DIGITS) if candidate.fate == "finished" else None,
            "fate": candidate.fate,
            "greedy": path == greedy_path[: len(path)],
            "best": path == best_path[: len(path)],
        }


def explain_sentence(
    translator: Translator, text: str, sizes: Sequence[int], length_penalty: float
) -> Record:
    """How each of the beam `sizes` translates `text`, which is not blank."""
    model, text = translator.model, translator.model.source_tokenizer.normalise(text)
    [source] = translator.encode([text])
    labels, starts = _visible_pieces(spell(text, source, model.source_tokenizer))

    def attention(tokens: list[int]) -> NDArray[np.float32] | None:
        found = translator.attention_map(text, tokens)
        return None if found is None else np.add.reduceat(found.weights, [*starts, len(source)], axis=1)

    explainer = Explainer(
        stepper=model.network,
        source=translator.collate([source]),
        scoring=translator.scoring([source], length_penalty),
        label=lambda path: _last_label(model.target_tokenizer, path),
        decode=lambda tokens: model.target_tokenizer.decode([tokens])[0],
        attention=attention,
    )
    return {"text": text, "source": [*labels, None], "beams": explainer.beams(sizes)}


def _visible_pieces(labels: Sequence[str]) -> tuple[list[str], list[int]]:
    """The labels with empty ones and lone spaces joined to a neighbour, and the first token of each."""
    pieces: list[str] = []
    starts = []
    for index, label in enumerate(labels):
        if pieces and (not label or pieces[-1].isspace()):
            pieces[-1] += label
        else:
            pieces.append(label)
            starts.append(index)
    return pieces, starts


def _last_label(tokenizer: Tokenizer, path: Prefix) -> str:
    """A character that is spelt in bytes is known only at its last byte, and is shown there."""
    labels = tokenizer.labels(path[-4:])  # UTF-8 takes at most four bytes
    last = next(label for label in reversed(labels) if label)
    return "" if labels[-1] == "\N{REPLACEMENT CHARACTER}" else last
