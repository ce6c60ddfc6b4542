"""Text in, translations out: for validation, the commands and the Python API alike."""

import math
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seq2lab.accelerate import speed_up, weights_reused
from seq2lab.data.batching import pad
from seq2lab.data.languages import base_language
from seq2lab.data.lines import MAX_SENTENCE_CHARS, clean, too_long
from seq2lab.data.tokenizer import EOS, UNK, Tokenizer
from seq2lab.errors import UserError
from seq2lab.search.batches import in_batches
from seq2lab.search.dispatch import run_search
from seq2lab.search.ensemble import Ensemble
from seq2lab.search.forced import ForcedToken, force
from seq2lab.search.options import BATCH_SIZE, Options, choose_options
from seq2lab.search.scoring import Hypothesis, Scoring, divisor
from seq2lab.search.stepper import Stepper
from seq2lab.store import Model, load_model

EXTRA_LENGTH = 10  # tokens allowed beyond the source's length times the model's length factor

Folder = str | PathLike[str]


class Translation(NamedTuple):
    text: str
    log_prob: float
    score: float
    tokens: list[int]
    proven: bool | None = None  # to be the best of all; only exact search says


class Scored(NamedTuple):
    log_prob: float
    score: float
    tokens: list[tuple[str, float]]  # each one's label and log-probability, the end token last


class AttentionMap(NamedTuple):
    source: list[str]  # a label for each token; a leading space starts a word
    target: list[str]
    weights: NDArray[np.float32]  # [T,S]


class Translator:
    """`Translator.load("RUN").translate(["How are you?"])` gives a list of str.

    Several models make an ensemble, whose defaults and attention maps are those of the first.
    """

    def __init__(self, model: Model, *others: Model) -> None:
        for number, other in enumerate(others, 2):
            _check_member(model, other, number)
        for member in (model, *others):
            speed_up(member.network)
        self.model = model
        self.stepper: Stepper = Ensemble([m.network for m in (model, *others)]) if others else model.network

    @classmethod
    def load(cls, path: Folder | Sequence[Folder], device: str | None = None) -> "Translator":
        """Load a run or model folder, or a list of them. The default `device` is CUDA, if there is one."""
        paths = [path] if isinstance(path, str | PathLike) else path
        if not paths:
            raise UserError("There is no model to load. Give at least one run folder or model folder.")
        models = [load_model(Path(each).expanduser()) for each in paths]
        for model in models:
            model.network.to(choose_device(device))
        return cls(*models)

    @property
    def device(self) -> torch.device:
        return next(self.model.network.parameters()).device

    def translate(self, texts: Iterable[str], **options: Any) -> list[str]:
        """One translation for each text, in order; empty for a blank one. The options are `search`'s."""
        return [translations[0].text for translations in self.search(texts, **options)]

    def search(
        self,
        texts: Iterable[str],
        *,
        prefix: str | Sequence[str] | None = None,
        batch_size: int = BATCH_SIZE,
        progress: Callable[[int], object] | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `n_best` translations of each text, best first, or samples in the order drawn.

        `options` are the fields of `seq2lab.search.options.Options`; those left out are the model's own.
        Translations begin with `prefix`: one for all the texts, or one for each.
        """
        chosen = choose_options(options, self.model.spec.search)
        sources = self.encode(texts)
        prefixes = self._prefixes(prefix or "", len(sources))
        decode = self.model.target_tokenizer.decode

        def search_batch(places: list[int]) -> list[list[Hypothesis]]:
            batch = [sources[place] for place in places]
            scoring = self.scoring(batch, chosen.length_penalty, chosen, [prefixes[p] for p in places])
            return run_search(self.stepper, self.tensor(batch), scoring, chosen, decode)

        lengths = {place: len(source) for place, source in enumerate(sources) if source}
        with torch.inference_mode(), weights_reused():
            found = in_batches(search_batch, lengths, batch_size, chosen.width, progress)
        blank = [Hypothesis([], 0.0, 0.0, True if chosen.search == "exact" else None)]
        return [
            [Translation(decode([h.tokens])[0], h.log_prob, h.score, h.tokens, h.proven) for h in hypotheses]
            for hypotheses in (found.get(place, blank) for place in range(len(sources)))
        ]

    def score(
        self,
        texts: Iterable[str],
        translations: Iterable[str],
        *,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> list[Scored]:
        """What the model thinks of a given translation of each text, in all and token by token."""
        penalty = choose_options({"length_penalty": length_penalty}, self.model.spec.search).length_penalty
        tokenizer = self.model.target_tokenizer
        sources, targets = self.encode(texts), _encode(tokenizer, translations, "Translation")
        if len(sources) != len(targets):
            raise UserError(
                f"There are {len(sources)} texts but {len(targets)} translations. Give one for each."
            )

        def force_batch(places: list[int]) -> list[list[ForcedToken]]:
            source, target = (self.tensor([side[place] for place in places]) for side in (sources, targets))
            return force(self.stepper, source, target)

        lengths = {place: max(len(source), len(targets[place])) for place, source in enumerate(sources)}
        with torch.inference_mode(), weights_reused():
            forced = in_batches(force_batch, lengths, batch_size)
        scored = []
        for place, target in enumerate(targets):
            log_probs = [token.log_prob for token in forced[place]]
            tokens = list(zip(tokenizer.labels([*target, EOS]), log_probs, strict=True))
            scored.append(Scored(sum(log_probs), sum(log_probs) / divisor(len(tokens), penalty), tokens))
        return scored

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
        return _encode(self.model.source_tokenizer, texts, "Text")

    def tensor(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """`rows` of token ids, ended and padded, on the model's device."""
        return torch.from_numpy(pad(rows)).to(self.device)

    def scoring(
        self,
        sources: Sequence[Sequence[int]],
        length_penalty: float,
        constraints: Options | None = None,
        prefixes: Sequence[Sequence[int]] | None = None,
    ) -> Scoring:
        least, most = (constraints.min_length, constraints.max_length) if constraints else (0, None)
        lengths = [max(math.ceil(self.model.spec.length_factor * len(source)), least) for source in sources]
        return Scoring.create(
            [length + EXTRA_LENGTH if most is None else most + 1 for length in lengths],
            length_penalty,
            self.model.target_tokenizer.never_written,
            self.device,
            min_length=least,
            no_repeat_ngram=constraints.no_repeat_ngram if constraints else 0,
            prefixes=prefixes,
        )

    def _prefixes(self, prefix: str | Sequence[str], count: int) -> list[list[int]]:
        texts = [prefix] * count if isinstance(prefix, str) else prefix
        if len(texts) != count:
            raise UserError(f"There are {count} texts but {len(texts)} prefixes. Give one, or one for each.")
        prefixes = _encode(self.model.target_tokenizer, texts, "Prefix")
        for text, tokens in zip(texts, prefixes, strict=True):
            if UNK in tokens:
                raise UserError(f"The prefix {text!r} has a word that this model cannot write. Change it.")
        return prefixes


def choose_device(name: str | None) -> torch.device:
    """The named device, if it works; by default CUDA where there is one, and else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).tolist()
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(f"This machine has no device {name!r}. Try cpu, cuda, cuda:1 or mps.") from None
    return torch.device(name)


def _encode(tokenizer: Tokenizer, texts: Iterable[str], kind: str) -> list[list[int]]:
    if isinstance(texts, str):
        raise TypeError("Give a list of sentences, not one string.")
    cleaned = []
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise TypeError(f"{kind} {number} is a {type(text).__name__}, not a str.")
        if len(text) > MAX_SENTENCE_CHARS:
            raise too_long(f"{kind} {number}", MAX_SENTENCE_CHARS)
        cleaned.append(clean(text))
    return tokenizer.encode(cleaned)


def _check_member(first: Model, other: Model, number: int) -> None:
    def basis(model: Model) -> tuple[object, ...]:
        return (
            model.source_tokenizer.model,
            model.target_tokenizer.model,
            base_language(model.spec.target_lang),
        )

    if basis(first) != basis(other):
        raise UserError(
            f"Model {number} of the ensemble has other tokenizers or languages than the first. "
            "Train the members on the same data, with the same tokenizer settings."
        )
