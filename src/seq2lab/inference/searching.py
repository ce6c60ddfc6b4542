"""From lines of text to their translations: sentences, limits, batches and the search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import regex
import torch
from torch import Tensor

from seq2lab.accelerate import report_eager, weights_reused
from seq2lab.data.languages import UNSPACED
from seq2lab.data.missing_numbers import lost_in_translation
from seq2lab.data.notices import (
    CUT,
    LINE_BREAK,
    LOST,
    NO_PROBABILITY,
    NOT_SPLIT,
    OUTPUT_CUT,
    UNMET,
    UNWRITTEN,
    Notices,
)
from seq2lab.data.sentences import join_sentences, split_sentences
from seq2lab.data.tokenizer import UNK
from seq2lab.errors import UserError
from seq2lab.inference.glossary import GivenGlossary
from seq2lab.inference.loaded import Tags
from seq2lab.inference.phrasing import ByText, Phraser, Sentence
from seq2lab.search.allocation import search_with_phrases
from seq2lab.search.batches import in_batches
from seq2lab.search.combining import Combination, best_combinations, combinations_in_order
from seq2lab.search.dispatch import run_search
from seq2lab.search.options import OPTIONS, SAMPLING, Options, choose_options
from seq2lab.search.phrases import Phrases
from seq2lab.search.scoring import IMPOSSIBLE, Hypothesis, Scoring
from seq2lab.sources import EXTRA_LENGTH
from seq2lab.sources.text import normalise_texts

# In a script without spaces, each token counts as a word.
_WORD_START = regex.compile(f"[ {UNSPACED}]", regex.V1)


class Translation(NamedTuple):
    """The translation of a line. Its `log_prob` and `tokens` are those of all its sentences together."""

    text: str
    log_prob: float
    score: float
    tokens: list[int]
    proven: bool | None = None  # to be the best of all; only exact search says
    cut: bool = False  # by the length limit
    lost: tuple[str, ...] = ()  # the numbers and addresses of the source that it lacks
    parts: tuple[list[int], ...] = ()  # the tokens of each sentence
    unmet: tuple[str, ...] = ()  # the required phrases that it lacks, and the banned ones that it holds

    @property
    def sentences(self) -> int:
        """How many were translated one at a time."""
        return len(self.parts)


class Searcher(Phraser):
    """Finds the outputs for texts."""

    def translate(self, texts: Iterable[str], **options: Any) -> list[str]:
        """One translation for each text, in order; empty for a blank one. The options are `search`'s."""
        return [translations[0].text for translations in self.search(texts, **options)]

    def search(
        self,
        texts: Iterable[str],
        *,
        tags: Tags | None = None,
        prefix: str | Sequence[str] | None = None,
        glossary: GivenGlossary | None = None,
        require: ByText | None = None,
        ban: ByText | None = None,
        batch_size: int | None = None,
        progress: Callable[[int], object] | None = None,
        notices: Notices | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `n_best` translations of each text, best first, or samples in the order drawn.

        `options` are the fields of `seq2lab.search.options.Options`; those left out are the model's own.
        Translations begin with `prefix`: one for all the texts, or one for each. `require` and `ban` have
        a list of phrases for each text. `glossary` is a dict or a table's path.
        Warnings about lines are logged, unless the caller gathers them in `notices`.
        """
        chosen = choose_options(options, self.model.spec.search)
        if chosen.search == "exact":
            self.require_float32("Exact search")
        has_phrases = any(each is not None for each in (glossary, require, ban))
        if has_phrases and (chosen.search not in ("beam", "greedy") or chosen.recombine):
            raise UserError(
                "Phrases and glossaries have a beam of their own. Leave out --search and --recombine."
            )
        if self.cuda_graphs and (has_phrases or chosen.search not in ("beam", "greedy")):
            report_eager("phrase" if has_phrases else chosen.search)
        texts = texts if isinstance(texts, str) else list(self.tagged(texts, tags))  # a lone one is refused
        lines = self.model.source.normalise(texts)
        prefixes = self._prefixes(prefix or "", len(lines))
        terms, asked = self.glossary(glossary), self.phrases(len(lines), require, ban)
        if chosen.split_sentences and not self.task.translates:
            raise UserError(f"This model reads {self.task.kind}, which are never split into sentences.")
        gathered = notices or Notices()
        self.model.source.note_unknown(lines, gathered)
        parts = list(map(self.sentences, texts)) if chosen.split_sentences else [[line] for line in lines]
        for index, sentences in enumerate(parts):
            # A prefix of several sentences belongs to no one of the source's.
            if len(sentences) > 1 and len(split_sentences(prefixes[index], self.model.spec.target_lang)) > 1:
                parts[index] = [lines[index]]
                gathered.add(NOT_SPLIT, index)
            elif len(sentences) > 1 and "\n" in texts[index] and sentences != self.sentences(lines[index]):
                gathered.add(LINE_BREAK, index)

        sources = self.model.source.read([*chain(*parts)])
        lines_of_rows = (index for index, sentences in enumerate(parts) for _ in sentences)
        self.note_truncated(sources, gathered, lines_of_rows)
        rows, search = iter(sources), partial(self._search_sentences, options=chosen, batch_size=batch_size)
        planned = [
            self.plan(sentences, [*islice(rows, len(sentences))], start, phrases, terms, search)
            for sentences, start, phrases in zip(parts, prefixes, asked, strict=True)
        ]
        found = iter(search([*chain(*planned)], progress=progress))
        results = []
        for index, (line, plan) in enumerate(zip(lines, planned, strict=True)):
            own = list(islice(found, len(plan)))
            if chosen.search in SAMPLING:
                combinations = combinations_in_order(own, chosen.length_penalty)
            else:
                combinations = best_combinations(own, chosen.n_best, chosen.length_penalty)
            results.append([self._join(line, plan, each) for each in combinations])
            if any(translation.cut for translation in results[-1]):
                gathered.add(CUT if self.task.translates else OUTPUT_CUT, index)
            elif results[-1][0].log_prob <= IMPOSSIBLE:
                gathered.add(NO_PROBABILITY, index)
            if self.model.spec.pretrained and UNK in results[-1][0].tokens:
                gathered.add(UNWRITTEN, index)
            if results[-1][0].unmet:
                gathered.add(UNMET, index)
            if results[-1][0].lost:
                gathered.add(LOST, index)
        if notices is None:
            gathered.report()
        return results

    def first_sentence(self, text: str) -> tuple[str, list[int]]:
        """A line's first sentence and its translation's tokens, for the map of a line that was split."""
        sentence = self.sentences(text)[0]
        [[translation]] = self.search([sentence], split_sentences=False, notices=Notices())
        return sentence, translation.tokens

    def beyond_limit(self, texts: Sequence[str], references: Iterable[str], **options: Any) -> list[bool]:
        """Whether each text's reference has more tokens than `search` may write with these `options`."""
        chosen = choose_options({name: options.get(name) for name in OPTIONS}, self.model.spec.search)
        source, tokenizer = self.model.source, self.model.target_tokenizer
        texts, room = list(self.tagged(texts, options.get("tags"))), {}
        for text in dict.fromkeys(texts):  # a picture comes with each of its captions, and is read once
            sentences = self.sentences(text) if chosen.split_sentences else source.normalise([text])
            room[text] = sum(limit - 1 for limit in self._limits(source.read(sentences), chosen))
        targets = tokenizer.encode([*map(tokenizer.normalise, references)])
        return [len(tokens) > room[text] for text, tokens in zip(texts, targets, strict=True)]

    def scoring(
        self,
        sources: Sequence[Any],
        options: Options,
        prefixes: Sequence[list[int]] = (),
        phrases: Sequence[Phrases] = (),
    ) -> Scoring:
        """The length penalty, the limits and the constraints for a batch.

        A minimum that is only the model's own never asks for a summary that is longer than its document,
        except that a pretrained model keeps to `generate()`.
        """
        least, cost = options.min_length, self.model.source.cost
        rules: dict[str, Any] = {"min_length": least, "no_repeat_ngram": options.no_repeat_ngram}
        if self.task.has_long_sources and not (options.min_length_is_given or self.model.spec.pretrained):
            rules["min_lengths"] = [min(least, cost(row)) for row in sources]
        if self.model.spec.search.no_repeat_unit == "words":
            rules["word_starts"] = self._word_starts.to(self.device)
        limits, banned = self._limits(sources, options, phrases), self.model.target_tokenizer.never_written
        return Scoring.create(limits, options.length_penalty, banned, self.device, prefixes=prefixes, **rules)

    def _limits(self, sources: Sequence[Any], options: Options, phrases: Sequence[Phrases] = ()) -> list[int]:
        """The most tokens of each row's output, the end token among them."""
        if options.max_length is None:
            by_source = map(self.model.source.output_limit, sources)
            limits = [max(limit, options.min_length) + EXTRA_LENGTH for limit in by_source]
            for row, each in enumerate(phrases):
                limits[row] += sum(len(self.speller.usual(phrase)) for phrase in each.required)
        else:
            limits = [options.max_length + 1] * len(sources)
        most = self.model.target_tokenizer.max_tokens
        return [min(limit, most + 1) for limit in limits] if most else limits

    @cached_property
    def _word_starts(self) -> Tensor:
        tokenizer = self.model.target_tokenizer
        labels = (tokenizer.labels([token])[0] for token in range(len(tokenizer)))
        return torch.tensor([bool(_WORD_START.match(label)) for label in labels])

    def _search_sentences(
        self,
        sentences: Sequence[Sentence],
        options: Options,
        batch_size: int | None,
        progress: Callable[[int], object] | None = None,
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each. Those without phrases get the usual search, whatever the others have."""
        sentences = [each._replace(phrases=self.searchable(each.phrases, each.prefix)) for each in sentences]

        def search_batch(indices: list[int]) -> list[list[Hypothesis]]:
            return self._search_batch([sentences[i] for i in indices], options)

        costs = [self.model.source.cost(each.row) for each in sentences]
        found: dict[int, list[Hypothesis]] = {}
        with torch.inference_mode(), weights_reused(), self.autocast():
            for has_phrases in (False, True):
                own = {i: n for i, n in enumerate(costs) if n and any(sentences[i].phrases) == has_phrases}
                found |= in_batches(search_batch, own, batch_size, options.width, progress, self.device)
        blank = [Hypothesis([], 0.0, 0.0, True if options.search == "exact" else None)]
        return [found.get(index, blank) for index in range(len(sentences))]

    def _search_batch(self, sentences: list[Sentence], options: Options) -> list[list[Hypothesis]]:
        sources, starts, phrases = zip(*sentences, strict=True)
        prefixes = self.model.target_tokenizer.encode(starts)
        source, limited = self.collate(sources), self.scoring(sources, options, prefixes, phrases)
        if any(phrases[0]):
            return search_with_phrases(self.stepper, source, limited, self.speller, phrases, options)
        decode = self.model.target_tokenizer.decode
        found = run_search(self.stepper, source, limited, options, decode, self.beam)
        if options.max_length is None or options.search in SAMPLING:
            return found

        # Lengths do not show what `max_length` has cut: a translation may be complete at just the limit, and
        # a beam may prefer a fragment that ends before it. A second search without that limit does.
        unlimited = self.scoring(sources, replace(options, max_length=None), prefixes)
        if rows := (unlimited.limits > limited.limits).nonzero()[:, 0].tolist():
            chosen = torch.tensor(rows, device=source.device)
            whole = self.beam(source[chosen], unlimited.select(chosen), options.beam_size).hypotheses()
            for row, [best] in zip(rows, whole, strict=True):
                found[row][0] = found[row][0]._replace(cut=len(best.tokens) > options.max_length)
        return found

    def _join(self, line: str, plan: Sequence[Sentence], combination: Combination) -> Translation:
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
            lost=tuple(lost_in_translation(self.untagged(line), text)) if self.task.translates else (),
            parts=tuple(each.tokens for each in sentences),
            unmet=tuple(dict.fromkeys(phrase for each in plan for phrase in each.phrases.unmet(text))),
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
