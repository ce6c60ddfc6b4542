"""Where a model looks while it writes a translation: in every layer and head, and in the one map to show."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seq2lab.accelerate import weights_reused
from seq2lab.core.progress import progress
from seq2lab.data.tokenizer import EOS
from seq2lab.errors import UserError
from seq2lab.inference.default_map import BATCH, LONGEST_OUTPUT, agreement, likely_links, random_rows
from seq2lab.inference.loaded import LoadedModel
from seq2lab.models.attention_terms import guided_layer
from seq2lab.models.interventions import unobserved, weights_by_head
from seq2lab.search.beam import beam_search
from seq2lab.search.scoring import Scoring


class MapChoice(NamedTuple):
    """One of a model's maps. Layers and heads count from 1."""

    layer: int | None = None  # None for a model that has only one map
    head: int | None = None  # None for the mean of the layer's heads
    shift: bool = False  # take the step at which a token is read, not written (Chen et al. 2020)

    def of(self, by_head: Tensor) -> Tensor:
        """The map [T,S] from `by_head` [layers,heads,T,S]. No step reads the end token, so its row stays."""
        heads = by_head[(self.layer or 1) - 1]
        weights = heads[self.head - 1] if self.head else heads.mean(0)
        return torch.cat([weights[1:], weights[-1:]]) if self.shift else weights

    def __str__(self) -> str:
        names = [f"layer {self.layer}", f"head {self.head}" if self.head else "mean of heads"]
        return ", ".join((names if self.layer else []) + ["shifted"] * self.shift)


class LabelledWeights(NamedTuple):
    """The weight that each target token gives to each source token."""

    source: list[str]  # a label for each token; a leading space starts a word
    target: list[str]
    weights: NDArray[np.float32]  # [T,S]
    choice: MapChoice


class Mapper(LoadedModel):
    """Forces a translation through the model, so that a search need keep no attention weights."""

    def attention_map(self, text: str, tokens: Sequence[int], **which: Any) -> LabelledWeights | None:
        """The map while `tokens` are forced, or None without attention. `which` is as in `choose_map`."""
        [item] = self.model.source.normalise([text])
        if not (found := self.attention_by_head(self.model.source.read([item]), [tokens])):
            return None
        choice = self.choose_map(found[0], **which)
        labels = self.model.source.view(item), self.model.target_tokenizer.labels([*tokens, EOS])
        return LabelledWeights(*labels, choice.of(found[0]).cpu().numpy(), choice)

    @torch.inference_mode()
    def attention_by_head(self, rows: Sequence[Any], targets: Sequence[Sequence[int]]) -> list[Tensor]:
        """[layers,heads,T,S] for each of the source's `rows`, without padding; nothing without attention."""
        with self.autocast():
            found = weights_by_head(self.model.network, self.collate(rows), self.tensor(targets))
        if found is None:
            return []
        ends = [len(row) + 1 if self.task.reads_text else None for row in rows]
        return [found[n, :, :, : len(targets[n]) + 1, :end].float() for n, end in enumerate(ends)]

    def choose_map(
        self, by_head: Tensor, layer: int | None = None, head: int | None = None, shift: bool | None = None
    ) -> MapChoice:
        """The map that is asked for. Without a `layer`, it is the model's best, and so is the `shift`."""
        layers, heads = by_head.shape[:2]
        for name, number, most in (("layer", layer, layers), ("head", head, heads)):
            if number is not None and number not in range(1, most + 1):
                raise UserError(
                    f"This model's attention has no {name} {number!r}. Give one from 1 to {most}."
                )
        if layers == heads == 1:
            return MapChoice(shift=bool(shift))
        if layer:
            return MapChoice(layer, head, bool(shift))
        if self.model.spec.guided and not shift:
            return MapChoice(guided_layer(layers) + 1, head or 1)
        # Of maps that do equally well, as all do before training, the first is taken: the top layer's.
        shifts = [False, True] if shift is None else [bool(shift)]
        means = [MapChoice(number, None, each) for each in shifts for number in range(layers, 0, -1)]
        best = max(
            means, key=lambda each: sum(agreement(each.of(one), links) for one, links in self._evidence)
        )
        return best._replace(head=head)

    @cached_property
    @torch.inference_mode()
    @weights_reused()
    def _evidence(self) -> list[tuple[Tensor, Tensor]]:
        """The weights and the likely links of some pairs. A picture has no words to link."""
        if not self.task.reads_text:
            return []
        rows, banned = random_rows(self.model.source_tokenizer), self.model.target_tokenizer.never_written
        targets, by_head = [], []
        for start in progress(range(0, len(rows), BATCH), "Choosing a map", unit="batches"):
            batch = rows[start : start + BATCH]
            scoring = Scoring.create([LONGEST_OUTPUT] * len(batch), 0, banned, self.device)
            with unobserved(self.model.network):
                found = beam_search(self.model.network, self.collate(batch), scoring, 1).hypotheses()
                targets += [best.tokens for [best] in found]
                by_head += [each.cpu() for each in self.attention_by_head(batch, targets[start:])]
        return list(zip(by_head, likely_links(rows, targets), strict=True))
