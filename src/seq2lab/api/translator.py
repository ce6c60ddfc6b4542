"""`seq2lab.Translator`: the translator, with attention maps and the explain page as a notebook shows them."""

import io
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import torch
from annotated_types import Interval, MinLen
from numpy.typing import NDArray

from seq2lab.analysis import explaining, probing
from seq2lab.api.display import Findings, Page, Png, sized
from seq2lab.core.progress import Progress
from seq2lab.data.kinds import SourceKind
from seq2lab.data.notices import Notices
from seq2lab.data.tokenizer import EOS
from seq2lab.errors import UserError, suggest
from seq2lab.inference import translator
from seq2lab.inference.glossary import GivenGlossary
from seq2lab.inference.loaded import Tags
from seq2lab.inference.maps import MapChoice
from seq2lab.inference.phrasing import ByText
from seq2lab.report.page import findings_page
from seq2lab.search.options import WIDEST_EXPLAINED
from seq2lab.settings import check
from seq2lab.sources.text import normalise_texts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BeamSizes = Annotated[list[Annotated[int, Interval(ge=1, le=WIDEST_EXPLAINED)]], MinLen(1)]


@dataclass(frozen=True, eq=False)
class AttentionMap:
    """Row t of `weights` [T,S] is where the model looked when it wrote `target[t]`.

    A label with a leading space starts a word. The source's labels of a picture name its cells, row by row.
    """

    source: list[str]
    target: list[str]
    weights: NDArray[np.float32] = field(repr=False)
    choice: MapChoice  # the `layer`, `head` and `shift` that `weights` shows
    by_head: NDArray[np.float32] = field(repr=False)  # [layers,heads,T,S], never shifted
    item: str = field(repr=False)  # the text, or the picture's path
    kind: SourceKind = field(repr=False)

    def figure(self, title: str = "") -> "Figure":
        """A matplotlib figure, to change or to save."""
        from seq2lab.report.maps import map_figure

        return map_figure(self.kind, self.item, self.source, self.target, self.weights, self.choice, title)

    def grid(self) -> "Figure":
        """A figure of every layer and head. For a picture, each shows where the whole caption looked."""
        from seq2lab.report.attention_map import heads_figure

        shape = *self.by_head.shape[:2], math.isqrt(len(self.source)), -1
        return heads_figure(self.by_head.mean(2).reshape(shape) if self.kind == "pictures" else self.by_head)

    def _repr_png_(self) -> Png:
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        FigureCanvasAgg(self.figure()).print_png(file := io.BytesIO())
        return sized(file.getvalue())


class Translator(translator.Translator):
    """`Translator.load("RUN").translate(["How are you?"])` gives a list of str."""

    @wraps(translator.Translator.search)
    def search(self, texts: Iterable[str], **options: Any) -> list[list[translator.Translation]]:
        if "progress" in options:  # the caller shows its own
            return super().search(texts, **options)
        with Progress("Translating", unit="sentences") as bar:
            return super().search(texts, progress=bar.update, **options)

    def attention(
        self,
        text: str | PathLike[str],
        translation: str | None = None,
        *,
        tags: Tags | None = None,
        layer: int | None = None,
        head: int | None = None,
        shift: bool | None = None,
        **options: Any,
    ) -> AttentionMap:
        """The attention while the model translates `text`, with the `options` of `search`.

        Given a `translation`, the model is made to write that. Sentences that it translates one at a time
        have one block of the map each. `layer` and `head` count from 1; `choose_map` has their defaults.
        """
        [text] = self.tagged([os.fspath(text)], tags)
        [item] = self._items([text])
        if translation is not None and options:
            raise UserError("A given translation needs no search. Leave out the search's options.")
        tokenizer = self.model.target_tokenizer
        if translation is not None:
            self.warn_of_several_sentences([item], notices := Notices())
            self.note_truncated(self.encode([item]), notices)
            notices.report()
            outputs = tokenizer.encode(normalise_texts(tokenizer, [translation], "Translation"))
        else:
            outputs = list(self.search([text], **options)[0][0].parts)
        units = self.sentences(text) if len(outputs) > 1 else [item]
        if not (blocks := self.attention_by_head(self.encode(units), outputs)):
            raise UserError("This model has no attention, so there is no map. `explain` shows its search.")
        choice = self.choose_map(blocks[0], layer, head, shift)
        source = [label for unit in self._items(units) for label in self.model.source.view(unit)]
        target = [label for tokens in outputs for label in tokenizer.labels([*tokens, EOS])]
        weights = torch.block_diag(*map(choice.of, blocks)).cpu().numpy()
        by_head = torch.vmap(torch.vmap(torch.block_diag))(*blocks).cpu().numpy()
        return AttentionMap(source, target, weights, choice, by_head, item, self.task.kind)

    def explain(
        self,
        texts: str | PathLike[str] | Sequence[str],
        beam_sizes: Sequence[int] | None = None,
        *,
        tags: Tags | None = None,
        glossary: GivenGlossary | None = None,
        require: ByText | None = None,
        ban: ByText | None = None,
        **scoring: Any,
    ) -> Page:
        """The page of `seq2lab explain`. `scoring` may set length_penalty, min_length and no_repeat_ngram."""
        if self.stepper is not self.model.network:
            raise UserError("The page shows one model, and this is an ensemble. Load one of its members.")
        for name in scoring.keys() - explaining.SCORING:
            hint = suggest(name, [*explaining.SCORING, "beam_sizes"])
            raise UserError(f"explain has no option {name}. {hint}")
        given = [os.fspath(texts)] if isinstance(texts, str | PathLike) else list(texts)
        items = self._items([*self.tagged(explaining.split_lines(self, given), tags)])
        sizes = None if beam_sizes is None else sorted({*check(beam_sizes, BeamSizes, "beam_sizes")})
        return Page(explaining.page(self, items, sizes, scoring, glossary=glossary, require=require, ban=ban))

    def probe(
        self, texts: str | PathLike[str] | Sequence[str], *, tags: Tags | None = None, **which: Any
    ) -> Findings:
        """The page of `seq2lab probe`. `which` may choose the map's layer, head and shift."""
        given = [os.fspath(texts)] if isinstance(texts, str | PathLike) else texts
        record = probing.probe(self, self.tagged(given, tags), **which)
        return Findings(findings_page("probe", record), record["verdict"], record)

    def _items(self, texts: Sequence[Any]) -> list[str]:
        if not any(items := self.model.source.normalise(texts)):
            raise UserError("The text is blank. Give the model something to read.")
        return items
