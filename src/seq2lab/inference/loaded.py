"""A model or an ensemble on its device, and how texts reach it."""

import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from typing import Any, TypeVar

import torch
from torch import Tensor

from seq2lab.accelerate import fast_beam, follow_edits, set_precision, speed_up
from seq2lab.core.gpus import choose_device
from seq2lab.core.hub import is_hub_name
from seq2lab.data.batching import pad
from seq2lab.data.kinds import Task
from seq2lab.data.languages import base_language
from seq2lab.data.notices import BEYOND_POSITIONS, NOT_SPLIT, SOURCE_CUT, Notices
from seq2lab.data.sentences import cut_run_on, split_sentences
from seq2lab.data.symbols import tagged
from seq2lab.errors import UserError
from seq2lab.inference.pretrained_settings import Languages
from seq2lab.inference.store import Model, load_model
from seq2lab.search.stepper import Ensemble, Stepper

Folder = str | PathLike[str]
Tags = str | Sequence[str]  # of a mixture, in a list or with commas
T = TypeVar("T", bound="LoadedModel")


class LoadedModel:
    """Several models make an ensemble, whose defaults and attention maps are those of the first.

    With `cuda_graphs`, the beam's steps are replayed as CUDA graphs. `precision` is that of the linear
    layers' products.
    """

    def __init__(
        self, model: Model, *others: Model, cuda_graphs: bool = False, precision: str = "float32"
    ) -> None:
        _check_ensemble(model, others)
        if cuda_graphs and model.spec.pretrained:
            raise UserError("A pretrained model cannot run as CUDA graphs. Leave out --cuda-graphs.")
        self._networks = networks = [member.network for member in (model, *others)]
        for network in networks:
            speed_up(network)
        self.precision = set_precision(networks, precision)
        self.model, self.cuda_graphs = model, cuda_graphs
        self.stepper: Stepper = Ensemble(networks) if others else model.network
        self.beam = fast_beam(self.stepper, networks, cuda_graphs)
        model.source.prepare(self.device)

    @classmethod
    def load(
        cls: type[T],
        path: Folder | Sequence[Folder],
        device: str | None = None,
        *,
        tags: Tags | None = None,
        precision: str = "float32",
        cuda_graphs: bool = False,
        source_lang: str | None = None,
        target_lang: str | None = None,
        source_prefix: str | None = None,
    ) -> T:
        """Load a run or model folder, a list of them, or hf:NAME.

        The default `device` is CUDA, if there is one. `tags` are a mixture's, for every text. The last three
        are for a pretrained model.
        """
        paths = [path] if isinstance(path, str | PathLike) else path
        if not paths:
            raise UserError("There is no model to load. Give at least one run folder or model folder.")
        if len(paths) > 1 and any(map(is_hub_name, paths)):
            raise UserError("An hf: model cannot be part of an ensemble. Give it alone.")
        asked = Languages(source_lang or "", target_lang or "", source_prefix)
        models = [
            load_model(os.fspath(each), languages=asked if asked != Languages() else None) for each in paths
        ]
        for model in models:
            if asked != Languages() and not model.spec.pretrained:
                raise UserError(
                    "This model has no language tokens and no prefix, as a pretrained one may. "
                    "Leave out --source-lang, --target-lang and --source-prefix."
                )
            model.network.to(choose_device(device))
        models = models if tags is None else [model.with_tags(tags) for model in models]
        return cls(*models, cuda_graphs=cuda_graphs, precision=precision)

    @property
    def device(self) -> torch.device:
        return next(self.model.network.parameters()).device

    @property
    def task(self) -> Task:
        return self.model.spec.source.task

    def autocast(self) -> AbstractContextManager[object]:
        """The block in which a GPU has this model's precision. On a CPU, the layers themselves have it."""
        is_needed = self.precision == "bf16" and self.device.type == "cuda"
        return torch.autocast("cuda", torch.bfloat16) if is_needed else nullcontext()

    def require_float32(self, work: str) -> None:
        if self.precision != "float32":
            raise UserError(f"{work} judges differences that {self.precision} blurs. Leave out --precision.")

    def sentences(self, text: str) -> list[str]:
        """The sentences of a source text; one empty one if it is blank. A line break ends a sentence."""
        spec, tokenizer = self.model.spec, self.model.source_tokenizer
        tags, text = tokenizer.untag(self.model.source.with_tags([text])[0])
        language = spec.source.tag_sets.get(",".join(tags), [""])[0] or spec.source_lang
        lines = map(tokenizer.normalise, text.split("\n"))
        found = (each for line in lines for each in split_sentences(line, language))
        return [tagged(piece, tags) for each in found for piece in cut_run_on(each)] or [""]

    def tagged(self, texts: Iterable[str], tags: Tags | None) -> Iterable[str]:
        return texts if tags is None or isinstance(texts, str) else self.model.source.with_tags(texts, tags)

    def untagged(self, text: str) -> str:
        return self.model.source_tokenizer.untag(text)[1] if self.task.reads_text else text

    def languages_of(self, text: str) -> tuple[str, str]:
        """The source's and the target's, for a normalised line. In a mixture, its tags decide."""
        spec = self.model.spec
        tags = self.model.source_tokenizer.untag(text)[0] if spec.source.tag_sets else ()
        source, target = spec.source.tag_sets.get(",".join(tags), ("", ""))
        return source or spec.source_lang, target or spec.target_lang

    def warn_of_several_sentences(self, texts: Iterable[str], notices: Notices | None = None) -> None:
        """For work that takes each line as one unit: name the lines that `translate` would have split."""
        gathered = notices or Notices()
        for index, text in enumerate(texts):
            if self.model.spec.search.split_sentences and len(self.sentences(text)) > 1:
                gathered.add(NOT_SPLIT, index)
        if notices is None:
            gathered.report()

    def note_what_is_unread(self, lines: Sequence[str], notices: Notices) -> None:
        """Name the normalised `lines` that are cut, or hold what the model does not know."""
        self.model.source.note_unknown(lines, notices)
        self.note_truncated(self.model.source.read(lines), notices)

    def note_truncated(self, rows: Sequence[Any], notices: Notices, lines: Iterable[int] = ()) -> None:
        """`lines` has the index of each row's line, if some lines have several rows."""
        numbered = zip(lines or range(len(rows)), rows, strict=True)
        for index in sorted({index for index, row in numbered if self.model.source.is_truncated(row)}):
            notices.add(BEYOND_POSITIONS if self.model.spec.pretrained else SOURCE_CUT, index)

    def refuse_long_targets(self, rows: Iterable[Sequence[int]], first_line: int = 1) -> None:
        """A target that is to be forced cannot be truncated to a pretrained model's positions."""
        for line, row in enumerate(rows, first_line):
            if (most := self.model.target_tokenizer.max_tokens) and len(row) > most:
                raise UserError(f"Line {line}'s target is past this model's {most:,} tokens. Shorten it.")

    def encode(self, texts: Iterable[str]) -> list[Any]:
        """The source's rows, which for texts are token ids, cleaned as in training."""
        return self.model.source.read(self.model.source.normalise(texts))

    def collate(self, rows: Sequence[Any]) -> Tensor:
        """The source's `rows` as the encoder's input, on the model's device."""
        for network in self._networks:  # every search, score and map begins here
            follow_edits(network)
        return self.model.source.collate(rows).to(self.device)

    def tensor(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """`rows` of token ids, ended and padded, on the model's device."""
        return torch.from_numpy(pad(rows)).to(self.device)


def _check_ensemble(model: Model, others: Sequence[Model]) -> None:
    for number, other in enumerate(others, 2):
        if _how_read(other) != _how_read(model):
            raise UserError(
                f"Model {number} of the ensemble reads its source in another way than the first. Train "
                "the members with one task, data.max_source_tokens, backbone, picture size and grid."
            )
        if _vocabularies(other) != _vocabularies(model):
            raise UserError(
                f"Model {number} of the ensemble has other tokenizers or languages than the first. "
                "Train the members on the same data, with the same tokenizer settings."
            )


def _how_read(model: Model) -> tuple[object, ...]:
    source = model.spec.source
    pictures = None if source.task.reads_text else model.source.fingerprint
    return source.kind, source.max_tokens, source.tags, pictures


def _vocabularies(model: Model) -> tuple[object, ...]:
    """What the members of an ensemble must share."""
    return model.source.fingerprint, model.target_tokenizer.model, base_language(model.spec.target_lang)
