"""All that `seq2lab explain` shows of a source, as a plain record.

A token appears by its label, where a leading space starts a word. The end token's label is None, and a byte
that does not yet complete a character has an empty one.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seq2lab.data.tokenizer import EOS, Tokenizer
from seq2lab.inference.translator import Translator
from seq2lab.models.copy import CopyOutput
from seq2lab.models.gate import GatedAttention
from seq2lab.models.interventions import recording
from seq2lab.search.forced import ForcedToken, force
from seq2lab.search.options import Options
from seq2lab.search.phrases import Automaton, Phrases
from seq2lab.search.scoring import Scoring, forbidding
from seq2lab.search.stepper import Stepper
from seq2lab.search.trace import Candidate, Trace, trace_beam

RUNNERS_UP = 4
HEAVIEST = 16  # weights that are kept of a token's attention to a document
MOST_WEIGHTS = 80_000  # that are kept of all the heads for one output, in about 0.5 MB
DIGITS = 5  # more would only make the page larger

Record = dict[str, Any]
Prefix = tuple[int, ...]
Inside = tuple[list[Record], Record | None]


@dataclass(frozen=True)
class Explainer:
    """The searches of one source, by a network or by a table."""

    stepper: Stepper
    source: Tensor  # [1,...]
    scoring: Scoring
    label: Callable[[Prefix], str]  # of the last token; those before it are there to complete a character
    decode: Callable[[list[int]], str]
    # What the network shows of an output: for each token and then the end token, and of all its heads.
    inside: Callable[[list[int]], Inside] = lambda tokens: ([{"attention": None}] * (len(tokens) + 1), None)
    phrases: Automaton | None = None

    def beams(self, sizes: Sequence[int]) -> list[Record]:
        trace = partial(trace_beam, self.stepper, self.source, self.scoring, phrases=self.phrases)
        traces = {size: trace(size) for size in {1, *sizes}}
        greedy = self._force(traces[1].result.tokens)
        return [
            {
                "size": size,
                "text": self.decode(traces[size].result.tokens),
                "log_prob": traces[size].result.log_prob,
                "score": traces[size].result.score,
                "limit": self.scoring.longest_limit,
                **self._output(traces[size].result.tokens),
                "steps": self._tree(traces[size], greedy),
            }
            for size in sizes
        ]

    def _force(self, tokens: list[int]) -> list[ForcedToken]:
        target = torch.tensor([[*tokens, EOS]], device=self.source.device)
        return force(self.stepper, self.source, target, RUNNERS_UP)[0]

    def _label(self, path: Prefix) -> str | None:
        return None if path[-1] == EOS else self.label(path)

    def _output(self, tokens: list[int]) -> Record:
        def option(index: int, token: int, log_prob: float) -> Record:
            label = self._label((*tokens[:index], token))
            ruled_out = forbidding(self.scoring, tokens[:index], token)
            found = {"label": label, "probability": round(math.exp(log_prob), DIGITS)}
            return found | ({"forbidden_by": ruled_out} if ruled_out else {})

        inside, heads = self.inside(tokens)
        output = [
            option(index, forced.token, forced.log_prob)
            | {"runners_up": [option(index, *other) for other in forced.runners_up], **inside[index]}
            for index, forced in enumerate(self._force(tokens))
        ]
        return {"output": output, "heads": heads}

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
            live = {path: (n, each.log_prob) for n, (each, path) in enumerate(rows) if each.fate == "kept"}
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
            **({"bank": candidate.bank, "allowed": candidate.allowed} if self.phrases else {}),
        }


def explain_source(
    translator: Translator, item: str, sizes: Sequence[int], options: Options, phrases: Phrases
) -> Record:
    """What each of the beam `sizes` makes of `item`, which is normalised and not blank."""
    model = translator.model
    [row] = model.source.read([item])
    shown, starts = _visible_pieces(model.source.spell(item, row))
    if translator.task.reads_text:
        shown, starts = [*shown, None], [*starts, len(row)]
    source = translator.collate([row])
    explainer = Explainer(
        stepper=model.network,
        source=source,
        scoring=translator.scoring([row], options, phrases=[phrases]),
        label=lambda path: _last_label(model.target_tokenizer, path),
        decode=lambda tokens: model.target_tokenizer.decode([tokens])[0],
        inside=lambda tokens: _inside(translator, source, tokens, starts),
        phrases=translator.speller.automaton([phrases], source.device) if any(phrases) else None,
    )
    found = {"source": shown, "cut": model.source.is_truncated(row), "beams": explainer.beams(sizes)}
    return found | (phrases._asdict() if any(phrases) else {})


@torch.inference_mode()
def _inside(translator: Translator, source: Tensor, tokens: list[int], starts: list[int]) -> Inside:
    """Each token's attention, summed from each of the `starts` to the next; its gate; its copied share."""
    network, target = translator.model.network, translator.tensor([tokens])
    gates: list[Tensor] = []
    with ExitStack() as hooks, recording(network) as record:
        for gate in (module.w for module in network.modules() if isinstance(module, GatedAttention)):
            hooks.enter_context(gate.register_forward_hook(lambda _, __, logits: gates.append(logits)))
        features, weights = network(source, target)
    if weights is None:
        return [{"attention": None}] * target.shape[1], None
    shares = {"gate": torch.cat(gates, 1).sigmoid()} if gates else {}
    if isinstance(network.output, CopyOutput):
        shares["copied"] = network.output.copied_share(features, weights, source, target)
    columns = {name: _rounded(values.flatten().float().cpu().numpy()) for name, values in shares.items()}
    by_head = torch.from_numpy(np.add.reduceat(record.by_head(weights)[0].float().cpu().numpy(), starts, 3))
    choice = translator.choose_map(by_head)
    rows = choice.of(by_head).numpy()
    is_long = translator.task.has_long_sources
    columns["attention"] = [_heaviest(row) for row in rows] if is_long else _rounded(rows)
    by_token = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return by_token, {"usual": choice._asdict(), **_packed(by_head)} if choice.layer else None


def _packed(by_head: Tensor) -> Record:
    """For each layer, the mean of its heads and then each head, with only the weights above a `floor`.

    A map has its weights in thousandths, row by row, and before each the cells since the one before.
    """
    maps = (1000 * torch.cat([by_head.mean(1, keepdim=True), by_head], 1)).round().int().flatten(2).numpy()
    floor = int((np.bincount(maps.ravel())[::-1].cumsum()[:-1] > MOST_WEIGHTS).sum())

    def pack(weights: NDArray[np.int32]) -> list[int]:
        [cells] = np.nonzero(weights > floor)
        return np.column_stack([np.diff(cells, prepend=0), weights[cells]]).ravel().tolist()

    return {"floor": floor, "layers": [[pack(each) for each in layer] for layer in maps]}


def _rounded(values: NDArray[np.float32]) -> Any:
    return values.astype(float).round(DIGITS).tolist()


def _heaviest(weights: NDArray[np.float32]) -> dict[int, float]:
    """By position. All of a document's weights would make the page many times as large."""
    positions = np.argsort(-weights)[:HEAVIEST]
    return dict(zip(positions.tolist(), _rounded(weights[positions]), strict=True))


def _visible_pieces(labels: Sequence[str]) -> tuple[Sequence[str | None], list[int]]:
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
