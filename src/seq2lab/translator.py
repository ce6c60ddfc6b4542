"""Text in, translations out: for validation, the commands and the Python API alike."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from torch import Tensor

from seq2lab.accelerate import fast_beam, speed_up, weights_reused
from seq2lab.accelerate.graphed_beam import report_eager
from seq2lab.data.batching import pad
from seq2lab.data.languages import UNSPACED
from seq2lab.data.losses import lost_in_translation
from seq2lab.data.notices import CUT, LINE_BREAK, LOST, NOT_SPLIT, OUTPUT_CUT, Notices
from seq2lab.data.sentences import join_sentences, split_sentences
from seq2lab.data.tokenizer import EOS, UNK
from seq2lab.ensembles import check_ensemble
from seq2lab.errors import UserError
from seq2lab.gpus import choose_device
from seq2lab.search.batches import in_batches
from seq2lab.search.combining import Combination, best_combinations, combinations_in_order
from seq2lab.search.dispatch import run_search
from seq2lab.search.ensemble import Ensemble
from seq2lab.search.forced import ForcedToken, force
from seq2lab.search.options import BATCH_SIZE, OPTIONS, SAMPLING, Options, choose_options
from seq2lab.search.scoring import Hypothesis, Scoring, divisor
from seq2lab.search.stepper import Stepper
from seq2lab.sources import EXTRA_LENGTH
from seq2lab.sources.pictures import PictureSource
from seq2lab.sources.text import TextSource, normalise_texts
from seq2lab.store import Model, load_model

# In a script without spaces, each token counts as a word.
_WORD_START = regex.compile(f"[ {UNSPACED}]", regex.V1)

Folder = str | PathLike[str]
T = TypeVar("T", bound="Translator")


class Translation(NamedTuple):
    """The translation of a line. Its `log_prob` and `tokens` are those of all its sentences together."""

    text: str
    log_prob: float
    score: float
    tokens: list[int]
    proven: bool | None = None  # to be the best of all; only exact search says
    cut: bool = False  # by the length limit
    lost: tuple[str, ...] = ()  # the numbers and addresses of the source that it lacks
    sentences: int = 1  # that were translated one at a time


class Scored(NamedTuple):
    """A model's log-probability and score of a given translation."""

    log_prob: float
    score: float
    tokens: list[tuple[str, float]]  # each one's label and log-probability, the end token last


class AttentionMap(NamedTuple):
    """The weight that each target token gives to each source token."""

    source: list[str]  # a label for each token; a leading space starts a word
    target: list[str]
    weights: NDArray[np.float32]  # [T,S]


class Translator:
    """Searches and scores with a model. `seq2lab.Translator` adds what a notebook shows.

    Several models make an ensemble, whose defaults and attention maps are those of the first.
    With `cuda_graphs`, the beam's steps are replayed as CUDA graphs.
    """

    def __init__(self, model: Model, *others: Model, cuda_graphs: bool = False) -> None:
        check_ensemble(model, others)
        networks = [member.network for member in (model, *others)]
        for network in networks:
            speed_up(network)
        self.model, self.cuda_graphs = model, cuda_graphs
        self.stepper: Stepper = Ensemble(networks) if others else model.network
        self.beam = fast_beam(self.stepper, networks, cuda_graphs)
        if isinstance(model.source, PictureSource):
            model.source.device = self.device

    @classmethod
    def load(
        cls: type[T], path: Folder | Sequence[Folder], device: str | None = None, *, cuda_graphs: bool = False
    ) -> T:
        """Load a run or model folder, or a list of them. The default `device` is CUDA, if there is one."""
        paths = [path] if isinstance(path, str | PathLike) else path
        if not paths:
            raise UserError("There is no model to load. Give at least one run folder or model folder.")
        models = [load_model(Path(each).expanduser()) for each in paths]
        for model in models:
            model.network.to(choose_device(device))
        return cls(*models, cuda_graphs=cuda_graphs)

    @property
    def device(self) -> torch.device:
        return next(self.model.network.parameters()).device

    @property
    def translates(self) -> bool:
        """Whether the output is to say all that the source says, sentence by sentence."""
        return self.model.spec.source.kind == "sentences"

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
        notices: Notices | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `n_best` translations of each text, best first, or samples in the order drawn.

        `options` are the fields of `seq2lab.search.options.Options`; those left out are the model's own.
        Translations begin with `prefix`: one for all the texts, or one for each.
        Warnings about lines are logged, unless the caller gathers them in `notices`.
        """
        chosen = choose_options(options, self.model.spec.search)
        if self.cuda_graphs and chosen.search not in ("beam", "greedy"):
            report_eager(chosen.search)
        texts = texts if isinstance(texts, str) else list(texts)  # `normalise` refuses a lone string
        lines = self.model.source.normalise(texts)
        prefixes = self._prefixes(prefix or "", len(lines))
        if chosen.split_sentences and not self.translates:
            raise UserError(
                f"This model reads {self.model.spec.source.kind}, which are never split into sentences."
            )
        gathered = notices or Notices()
        self.note_what_is_unread(lines, gathered)
        parts = list(map(self.sentences, texts)) if chosen.split_sentences else [[line] for line in lines]
        for index, sentences in enumerate(parts):
            # A prefix of several sentences belongs to no one of the source's.
            if len(sentences) > 1 and len(split_sentences(prefixes[index], self.model.spec.target_lang)) > 1:
                parts[index] = [lines[index]]
                gathered.add(NOT_SPLIT, index)
            elif len(sentences) > 1 and "\n" in texts[index] and sentences != self.sentences(lines[index]):
                gathered.add(LINE_BREAK, index)

        # A prefix goes to its line's first sentence.
        units = [
            (sentence, "" if number else start)
            for sentences, start in zip(parts, prefixes, strict=True)
            for number, sentence in enumerate(sentences)
        ]
        found = iter(self._search_sentences(units, chosen, batch_size, progress))
        results = []
        for index, (line, sentences) in enumerate(zip(lines, parts, strict=True)):
            own = list(islice(found, len(sentences)))
            if chosen.search in SAMPLING:
                combinations = combinations_in_order(own, chosen.length_penalty)
            else:
                combinations = best_combinations(own, chosen.n_best, chosen.length_penalty)
            results.append([self._join(line, each) for each in combinations])
            if any(translation.cut for translation in results[-1]):
                gathered.add(CUT if self.translates else OUTPUT_CUT, index)
            if results[-1][0].lost:
                gathered.add(LOST, index)
        if notices is None:
            gathered.report()
        return results

    def sentences(self, text: str) -> list[str]:
        """The sentences of a source text; one empty one if it is blank. A line break ends a sentence."""
        lines = map(self.model.source_tokenizer.normalise, text.split("\n"))
        return [each for line in lines for each in split_sentences(line, self.model.spec.source_lang)] or [""]

    def beyond_limit(self, texts: Sequence[str], references: Iterable[str], **options: Any) -> list[bool]:
        """Whether each text's reference has more tokens than `search` may write with these `options`."""
        chosen = choose_options({name: options.get(name) for name in OPTIONS}, self.model.spec.search)
        source, tokenizer = self.model.source, self.model.target_tokenizer
        beyond = []
        for text, tokens in zip(
            texts, tokenizer.encode([*map(tokenizer.normalise, references)]), strict=True
        ):
            sentences = self.sentences(text) if chosen.split_sentences else source.normalise([text])
            limits = self._limits(source.read(sentences), chosen.min_length, chosen.max_length)
            beyond.append(len(tokens) > sum(limit - 1 for limit in limits))
        return beyond

    def first_sentence(self, text: str) -> tuple[str, list[int]]:
        """A line's first sentence and its translation's tokens, for the map of a line that was split."""
        sentence = self.sentences(text)[0]
        [[translation]] = self.search([sentence], split_sentences=False, notices=Notices())
        return sentence, translation.tokens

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
        if isinstance(source := self.model.source, TextSource):
            source.note_what_is_unread(lines, notices)

    def score(
        self,
        texts: Iterable[str],
        translations: Iterable[str],
        *,
        length_penalty: float | None = None,
        batch_size: int = BATCH_SIZE,
        notices: Notices | None = None,
    ) -> list[Scored]:
        """The log-probability of a given translation of each text, in all and token by token."""
        penalty = choose_options({"length_penalty": length_penalty}, self.model.spec.search).length_penalty
        tokenizer = self.model.target_tokenizer
        lines = self.model.source.normalise(texts)
        sources = self.model.source.read(lines)
        targets = tokenizer.encode(normalise_texts(tokenizer, translations, "Translation"))
        if len(sources) != len(targets):
            raise UserError(
                f"There are {len(sources)} texts but {len(targets)} translations. Give one for each."
            )
        self.warn_of_several_sentences(lines, notices)

        def force_batch(indices: list[int]) -> list[list[ForcedToken]]:
            source = self.collate([sources[index] for index in indices])
            return force(self.stepper, source, self.tensor([targets[index] for index in indices]))

        cost = self.model.source.cost
        lengths = {index: max(cost(source), len(targets[index])) for index, source in enumerate(sources)}
        with torch.inference_mode(), weights_reused():
            forced = in_batches(force_batch, lengths, batch_size)
        scored = []
        for index, target in enumerate(targets):
            log_probs = [token.log_prob for token in forced[index]]
            tokens = list(zip(tokenizer.labels([*target, EOS]), log_probs, strict=True))
            scored.append(Scored(sum(log_probs), sum(log_probs) / divisor(len(tokens), penalty), tokens))
        return scored

    @torch.inference_mode()
    def attention_map(self, text: str, tokens: Sequence[int]) -> AttentionMap | None:
        """The attention weights while `tokens` are forced; None for a model without attention."""
        [item] = self.model.source.normalise([text])
        _, weights = self.model.network(self.collate(self.model.source.read([item])), self.tensor([tokens]))
        if weights is None:
            return None
        return AttentionMap(
            self.model.source.view(item),
            self.model.target_tokenizer.labels([*tokens, EOS]),
            weights[0].float().cpu().numpy(),
        )

    def encode(self, texts: Iterable[str]) -> list[Any]:
        """The source's rows, which for texts are token ids, cleaned as in training."""
        return self.model.source.read(self.model.source.normalise(texts))

    def collate(self, rows: Sequence[Any]) -> Tensor:
        """The source's `rows` as the encoder's input, on the model's device."""
        return self.model.source.collate(rows).to(self.device)

    def tensor(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """`rows` of token ids, ended and padded, on the model's device."""
        return torch.from_numpy(pad(rows)).to(self.device)

    def scoring(
        self,
        sources: Sequence[Any],
        length_penalty: float,
        min_length: int = 0,
        max_length: int | Literal["own"] | None = "own",
        min_length_is_given: bool = True,
        **constraints: Any,
    ) -> Scoring:
        """The length limits and banned tokens for a batch. `constraints` go to `Scoring.create`.

        A minimum that is only the model's own never asks for a summary that is longer than its document.
        """
        if not min_length_is_given and self.model.spec.source.kind == "documents":
            constraints["min_lengths"] = [min(min_length, self.model.source.cost(row)) for row in sources]
        own = self.model.spec.search
        limits = self._limits(sources, min_length, own.max_length if max_length == "own" else max_length)
        if own.no_repeat_unit == "words":
            constraints["word_starts"] = self._word_starts.to(self.device)
        banned = self.model.target_tokenizer.never_written
        return Scoring.create(
            limits, length_penalty, banned, self.device, min_length=min_length, **constraints
        )

    def _limits(self, sources: Sequence[Any], min_length: int, max_length: int | None) -> list[int]:
        """The most tokens of each row's output, the end token among them."""
        if max_length is not None:
            return [max_length + 1] * len(sources)
        return [max(self.model.source.output_limit(row), min_length) + EXTRA_LENGTH for row in sources]

    @cached_property
    def _word_starts(self) -> Tensor:
        tokenizer = self.model.target_tokenizer
        labels = (tokenizer.labels([token])[0] for token in range(len(tokenizer)))
        return torch.tensor([bool(_WORD_START.match(label)) for label in labels])

    def _search_sentences(
        self,
        units: list[tuple[str, str]],
        options: Options,
        batch_size: int,
        progress: Callable[[int], object] | None,
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each pair of a sentence and its prefix."""
        sources = self.model.source.read([sentence for sentence, _ in units])
        prefixes = self.model.target_tokenizer.encode([prefix for _, prefix in units])

        def search_batch(indices: list[int]) -> list[list[Hypothesis]]:
            return self._search_batch([sources[i] for i in indices], [prefixes[i] for i in indices], options)

        costs = map(self.model.source.cost, sources)
        lengths = {index: cost for index, cost in enumerate(costs) if cost}
        with torch.inference_mode(), weights_reused():
            found = in_batches(search_batch, lengths, batch_size, options.width, progress)
        blank = [Hypothesis([], 0.0, 0.0, True if options.search == "exact" else None)]
        return [found.get(index, blank) for index in range(len(sources))]

    def _search_batch(
        self, sources: list[Any], prefixes: list[list[int]], options: Options
    ) -> list[list[Hypothesis]]:
        source = self.collate(sources)
        scoring = partial(
            self.scoring, sources, options.length_penalty, options.min_length,
            min_length_is_given=options.min_length_is_given, no_repeat_ngram=options.no_repeat_ngram,
            prefixes=prefixes,
        )  # fmt: skip
        limited = scoring(options.max_length)
        found = run_search(
            self.stepper, source, limited, options, self.model.target_tokenizer.decode, self.beam
        )
        if options.max_length is None or options.search in SAMPLING:
            return found

        # Lengths do not show what `max_length` has cut: a translation may be complete at just the limit, and
        # a beam may prefer a fragment that ends before it. A second search without that limit does.
        unlimited = scoring(None)
        if rows := (unlimited.limits > limited.limits).nonzero()[:, 0].tolist():
            whole = self.beam(source, unlimited, options.beam_size).hypotheses()
            for row in rows:
                found[row][0] = found[row][0]._replace(cut=len(whole[row][0].tokens) > options.max_length)
        return found

    def _join(self, line: str, combination: Combination) -> Translation:
        score, sentences = combination
        text = join_sentences(self.model.target_tokenizer.decode([each.tokens for each in sentences]))
        tokens = [token for each in sentences for token in each.tokens]
        return Translation(
            text,
            sum(each.log_prob for each in sentences),
            score,
            tokens,
            proven=sentences[0].proven and all(each.proven for each in sentences),
            cut=any(each.cut for each in sentences),
            lost=tuple(lost_in_translation(line, text)) if self.translates else (),
            sentences=len(sentences),
        )

    def _prefixes(self, prefix: str | Sequence[str], count: int) -> list[str]:
        texts = [prefix] * count if isinstance(prefix, str) else prefix
        if len(texts) != count:
            raise UserError(f"There are {count} texts but {len(texts)} prefixes. Give one, or one for each.")
        prefixes = normalise_texts(self.model.target_tokenizer, texts, "Prefix")
        for text, tokens in zip(texts, self.model.target_tokenizer.encode(prefixes), strict=True):
            if UNK in tokens:
                raise UserError(f"The prefix {text!r} has a word that this model cannot write. Change it.")
        return prefixes
