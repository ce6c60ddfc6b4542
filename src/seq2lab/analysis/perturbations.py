"""Changes to a source or to the attention, and what they do to an output that is forced through the model."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor, nn

from seq2lab.accelerate.reuse import nothing_reused, weights_reused
from seq2lab.data.tokenizer import Tokenizer
from seq2lab.inference.model import Model
from seq2lab.models.interventions import Site, intervene
from seq2lab.models.picture_encoders import PictureEncoder
from seq2lab.search.batches import in_batches

TOKEN_DRAWS, CELL_DRAWS = 2, 6  # substitutes for each. A cell matters less, so chance would hide its effect.
MOST_SPANS = 64  # a longer source is erased in this many spans
FLOOR = -14.0  # the least log-probability, about one in a million. A sparse output's may be -inf.
REPLACEMENTS = ("uniform", "permuted", "without_greatest")

Head = tuple[str, int, int]  # its kind, layer and number


class Forced(NamedTuple):
    """One `source` [1,...] of S = `length` positions, and the model's own output for it as `target` [1,T]."""

    model: Model
    source: Tensor
    target: Tensor
    length: int

    def predict(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Under each of N `sources`: the target's log-probabilities [N,T], and the likeliest tokens [N,T]."""
        network, target = self.model.network, self.target.repeat(len(sources), 1)
        log_probs = network.output(*network(sources, target), sources)
        return log_probs.gather(-1, target[..., None])[..., 0].clamp(min=FLOOR), log_probs.argmax(-1)

    def erased(self, others: Sequence[Tensor], random: Generator) -> Tensor:
        """[T,S]: the target's log-probabilities without each source position.

        A token or cell gives way to one that the `others` have in its place, so nothing moves, and no input
        is new to the model. Probabilities are averaged over the draws, so one that fits badly counts little.
        """
        count, draws = min(self.length, MOST_SPANS), TOKEN_DRAWS if self.source.dim() == 2 else CELL_DRAWS
        spans = self._positions() * count // self.length
        drawn = [self._substitute(others, random) for _ in range(draws)]

        def erase(rows: list[int]) -> Tensor:
            sources = [torch.where(spans == row // draws, drawn[row % draws], self.source) for row in rows]
            return self.predict(torch.cat(sources))[0]

        means = self._in_batches(erase, range(count * draws)).exp().unflatten(0, (count, draws)).mean(1)
        found = means.log().T[:, torch.arange(self.length) * count // self.length]
        if not isinstance(encoder := self.model.network.encoder, PictureEncoder):
            return found
        # An object covers several cells, and a map may mark its rim. So a cell stands for its neighbours too.
        cells, near = found.unflatten(1, (encoder.grid, -1)), encoder.grid // 6
        return -nn.functional.max_pool2d(-cells, 2 * near + 1, stride=1, padding=near).flatten(1)

    def changed(self, changes: Sequence[str | Head], random: Generator) -> Tensor:
        """[N,2,T]: what `predict` gives under each of N `changes` to the weights."""

        def force(rows: list[int]) -> Tensor:
            def change(weights: Tensor, site: Site) -> Tensor:
                each = zip(rows, weights, site.allowed.expand_as(weights), strict=True)
                return torch.stack([_changed(changes[n], own, mask, site, random) for n, own, mask in each])

            with intervene(self.model.network, change):
                return torch.stack(self.predict(self.source.repeat_interleave(len(rows), 0)), 1)

        return self._in_batches(force, range(len(changes)))

    @torch.enable_grad()
    def gradient_times_input(self, steps: Sequence[int]) -> Tensor:
        """[steps,S]: |x_j · ∂ log p(y_t) / ∂x_j|, where x_j is a token's embedding or a cell's input."""

        def differentiate(rows: list[int]) -> Tensor:
            sources = self.source.repeat_interleave(len(rows), 0)
            gates = torch.ones(len(rows), self.length + 1, device=sources.device, requires_grad=True)
            unused = [gates[:, self._positions()]]  # used once, since the decoder may share the embeddings

            def scale(_: nn.Module, tokens: Any, x: Tensor) -> Tensor:
                return x * unused.pop()[..., None] if unused and x.shape[:2] == sources.shape else x

            with nothing_reused(), weights_reused(), ExitStack() as stack:
                for module in self.model.network.encoder.modules():
                    if isinstance(module, nn.Embedding):
                        stack.enter_context(module.register_forward_hook(scale))
                own, _ = self.predict(sources * unused.pop() if sources.is_floating_point() else sources)
            return torch.autograd.grad(own[range(len(rows)), rows].sum(), gates, materialize_grads=True)[0]

        return self._in_batches(differentiate, steps)[:, :-1].abs()

    def heads(self) -> list[Head]:
        """Those whose weights can be changed, which an attention with a softmax of its own does not allow."""
        counts = {}

        def note(weights: Tensor, site: Site) -> Tensor:
            counts[site.kind, site.layer] = weights.shape[1]
            return weights

        with intervene(self.model.network, note):
            self.predict(self.source)
        return [(*site, number) for site, count in counts.items() for number in range(count)]

    def _positions(self) -> Tensor:
        """The position to which each number of the source belongs. A whole picture's features have -1."""
        index = torch.arange(self.source.shape[-1], device=self.source.device)
        if not isinstance(encoder := self.model.network.encoder, PictureEncoder):
            return index
        if self.source.dim() == 3:
            return torch.arange(-1, self.length, device=index.device)[:, None]
        column = index * encoder.grid // len(index)
        return (encoder.grid * column[:, None] + column)[None]

    def _substitute(self, others: Sequence[Tensor], random: Generator) -> Tensor:
        """Another picture; or for each token, a different one that another text has at its position."""
        if not isinstance(tokenizer := self.model.source.reader, Tokenizer):
            return others[int(random.integers(len(others)))]
        row, *rows = (each[0].tolist() for each in (self.source, *others))
        text, *spans = (slice(tokenizer.lead_of(each), -1 - tokenizer.tail) for each in (row, *rows))
        texts = [*filter(None, (other[span] for other, span in zip(rows, spans, strict=True)))]
        pools = [[x for t in texts if (x := t[j % len(t)]) != y] or [y] for j, y in enumerate(row[text])]
        row[text] = [pool[random.integers(len(pool))] for pool in pools]
        return self.source.new_tensor([row])

    def _in_batches(self, work: Callable[[list[int]], Any], rows: Sequence[int]) -> Tensor:
        lengths = dict.fromkeys(rows, self.length + self.target.shape[1])
        found = in_batches(work, lengths, len(rows), width=20)  # as for a wide beam: all logits are kept
        return torch.stack([found[row] for row in rows]).cpu()


def _changed(change: str | Head, weights: Tensor, allowed: Tensor, site: Site, random: Generator) -> Tensor:
    """One row's `weights` [heads,Q,S], with a head switched off, or under one of the REPLACEMENTS."""
    if not isinstance(change, str) and change[:2] == (site.kind, site.layer):
        return weights.index_fill(0, torch.tensor(change[2], device=weights.device), 0)
    if change not in REPLACEMENTS or site.kind != "cross":
        return weights
    if change == "permuted":
        order = (weights.new_tensor(random.random(weights.shape)) + ~allowed).argsort()
        return weights.scatter(-1, (~allowed).byte().argsort(), weights.gather(-1, order))
    rest = (weights + 1e-9 * allowed).scatter(-1, weights.argmax(-1, keepdim=True), 1e-20)  # never all 0
    return nn.functional.normalize(allowed.to(weights) if change == "uniform" else rest, p=1, dim=-1, eps=0)
