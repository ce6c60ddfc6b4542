"""Text in, translations out: for validation, the commands and the Python API alike."""

import math
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seq2lab.errors import UserError
from seq2lab.models.fast import weights_reused
from seq2lab.search.beam import beam_search
from seq2lab.search.options import BeamSize, LengthPenalty
from seq2lab.search.scoring import Hypothesis, Scoring
from seq2lab.settings import Count, check
from seq2lab.store import Model, load_model
from seq2lab.text.batching import batches_by_length, pad
from seq2lab.text.lines import MAX_SENTENCE_CHARS, clean, too_long
from seq2lab.text.tokenizer import EOS

BATCH_SIZE = 128
# Source tokens times beam size in one batch, which bounds memory when either is large.
BATCH_BUDGET = 40_000
EXTRA_LENGTH = 10  # tokens allowed beyond the source's length times the model's length factor


class Translation(NamedTuple):
    text: str
    log_prob: float
    score: float
    tokens: list[int]


class AttentionMap(NamedTuple):
    source: list[str]  # a label for each token; a leading space starts a word
    target: list[str]
    weights: NDArray[np.float32]  # [T,S]


class Translator:
    """`Translator.load("RUN").translate(["How are you?"])` gives a list of str."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    def load(cls, path: str | PathLike[str], device: str | None = None) -> "Translator":
        """Load a run folder or a model folder, onto CUDA if there is one and no `device` is named."""
        model = load_model(Path(path).expanduser())
        model.network.to(choose_device(device))
        return cls(model)

    @property
    def device(self) -> torch.device:
        return next(self.model.network.parameters()).device

    def translate(
        self,
        texts: Iterable[str],
        *,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> list[str]:
        """One translation for each text, in order. A blank text gives an empty one."""
        found = self.search(texts, beam_size=beam_size, length_penalty=length_penalty, batch_size=batch_size)
        return [translations[0].text for translations in found]

    def search(
        self,
        texts: Iterable[str],
        *,
        n_best: int = 1,
        beam_size: int | None = None,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> list[list[Translation]]:
        """The `n_best` translations of each text, best first. Settings left out are the model's own."""
        defaults = self.model.spec.search
        n_best = check(n_best, BeamSize, "The n-best size")
        beam = check(
            max(defaults.beam_size, n_best) if beam_size is None else beam_size, BeamSize, "The beam size"
        )
        penalty = defaults.length_penalty if length_penalty is None else length_penalty
        penalty = check(penalty, LengthPenalty, "The length penalty")
        batch_size = check(batch_size, Count, "The batch size")
        if n_best > beam:
            raise UserError(
                f"A beam of {beam} cannot give the {n_best} best. Raise the beam size to {n_best}."
            )

        sources = self.encode(texts)
        found = [[Translation("", 0.0, 0.0, [])] for _ in sources]
        filled = [place for place, source in enumerate(sources) if source]
        with torch.inference_mode(), weights_reused():
            for batch in batches_by_length(
                [len(sources[p]) for p in filled], batch_size, BATCH_BUDGET // beam
            ):
                places = [filled[row] for row in batch]
                results = self._search_batch([sources[place] for place in places], beam, penalty, n_best)
                for place, hypotheses in zip(places, results, strict=True):
                    found[place] = [self._translation(hypothesis) for hypothesis in hypotheses]
        return found

    @torch.inference_mode()
    def attention_map(self, text: str, tokens: Sequence[int]) -> AttentionMap | None:
        """Where the model looks while it is made to write `tokens`; None for a model without attention."""
        [source] = self.encode([text])
        _, weights = self.model.network(self.tensor([source]), self.tensor([tokens]))
        if weights is None:
            return None
        return AttentionMap(
            self.model.source_tokenizer.labels([*source, EOS]),
            self.model.target_tokenizer.labels([*tokens, EOS]),
            weights[0].float().cpu().numpy(),
        )

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Source texts as token ids, cleaned as in training."""
        if isinstance(texts, str):
            raise TypeError("Give a list of sentences, not one string.")
        cleaned = []
        for number, text in enumerate(texts, 1):
            if len(text) > MAX_SENTENCE_CHARS:
                raise too_long(f"Text {number}", MAX_SENTENCE_CHARS)
            cleaned.append(clean(text))
        return self.model.source_tokenizer.encode(cleaned)

    def tensor(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """`rows` of token ids, ended and padded, on the model's device."""
        return torch.from_numpy(pad(rows)).to(self.device)

    def scoring(self, sources: Sequence[Sequence[int]], length_penalty: float) -> Scoring:
        limits = [math.ceil(self.model.spec.length_factor * len(source)) + EXTRA_LENGTH for source in sources]
        return Scoring.create(limits, length_penalty, self.model.target_tokenizer.never_written, self.device)

    def _search_batch(
        self, sources: list[list[int]], beam_size: int, length_penalty: float, n_best: int
    ) -> list[list[Hypothesis]]:
        try:
            scoring = self.scoring(sources, length_penalty)
            return beam_search(
                self.model.network, self.tensor(sources), scoring, beam_size, n_best
            ).hypotheses()
        except torch.OutOfMemoryError:
            if len(sources) == 1:
                raise UserError(
                    "One sentence does not fit the GPU's memory. Use a smaller beam, or the CPU."
                ) from None
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        halves = sources[: len(sources) // 2], sources[len(sources) // 2 :]
        return [
            each for half in halves for each in self._search_batch(half, beam_size, length_penalty, n_best)
        ]

    def _translation(self, hypothesis: Hypothesis) -> Translation:
        [text] = self.model.target_tokenizer.decode([hypothesis.tokens])
        return Translation(text, hypothesis.log_prob, hypothesis.score, hypothesis.tokens)


def choose_device(name: str | None) -> torch.device:
    """The named device, if it works; by default CUDA where there is one, and else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).tolist()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"This machine has no device {name!r}. Try cpu, cuda, cuda:1 or mps.") from None
    return torch.device(name)
