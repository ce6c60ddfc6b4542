"""The searches behind a diagnosis."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from seq2lab.analysis.diagnosis.verdicts import Followed
from seq2lab.core.progress import Progress
from seq2lab.data.lines import clean
from seq2lab.data.tokenizer import EOS, PAD, UNK
from seq2lab.inference.translator import Translation, Translator
from seq2lab.search.batches import in_batches
from seq2lab.search.beam import Step, beam_search, with_ended
from seq2lab.search.exact import exact_search
from seq2lab.search.finished import Finished
from seq2lab.search.forced import force
from seq2lab.search.options import STARTING_BEAM_WITH_PENALTY, Options
from seq2lab.search.scoring import Hypothesis, Scoring, broken_by, divisor
from seq2lab.search.stepper import Stepper

T = TypeVar("T")
Search = Callable[[list[int], Tensor, Scoring], Sequence[T]]  # of a batch, with the indices of its sources


class Results(NamedTuple):
    """One search's output for each source."""

    outputs: list[Translation]
    seconds: float | None


EXACT = None  # in place of a beam's width
ByWidth = dict[int | None, Results]


@dataclass(frozen=True)
class Searches:
    """Runs each search of a diagnosis over all the sources."""

    translator: Translator
    sources: Sequence[Any]  # as the model's `Source` has read them
    collate: Callable[[Sequence[Any]], Tensor]
    options: Options  # of which only the scoring counts
    batch_size: int | None

    def compare(self, widths: Sequence[int], budget: int, plain_budget: int) -> tuple[ByWidth, ByWidth]:
        """Beams of all these widths and then exact search: under the scoring, and without length penalty."""
        found: ByWidth = {}
        plain: ByWidth = {}
        for width in widths:
            found[width], plain[width] = self._beam(width)
        found[EXACT] = self._exact("exact", list(found.values()), budget)
        if self.options.length_penalty == 0:
            return found, found
        others = replace(self, options=replace(self.options, length_penalty=0.0))
        plain[EXACT] = others._exact("exact, no penalty", list(plain.values()), plain_budget)
        return found, plain

    def follow(self, references: Sequence[str], width: int) -> list[Followed]:
        """Score the `references`, and follow them through a beam."""
        stepper, tokenizer = self.translator.stepper, self.translator.model.target_tokenizer
        encoded = tokenizer.encode(references)
        scorings = [self.translator.scoring([row], self.options) for row in self.sources]
        broken = list(map(broken_by, scorings, encoded))
        writable = [
            index
            for index, tokens in enumerate(encoded)
            if UNK not in tokens and len(tokens) < scorings[index].longest_limit and not broken[index]
        ]

        def search(indices: list[int], source: Tensor, scoring: Scoring) -> list[Followed]:
            target = self.translator.tensor([encoded[index] for index in indices])
            lost = _steps_lost(stepper, source, target, scoring, width)
            followed = []
            for index, forced, step in zip(indices, force(stepper, source, target), lost, strict=True):
                log_prob = sum(token.log_prob for token in forced)
                score = log_prob / divisor(len(forced), scoring.length_penalty)
                token = tokenizer.labels([*encoded[index], EOS])[step - 1] if step else None
                before = tokenizer.decode([encoded[index][: step - 1]])[0] if step else None
                if log_prob == -torch.inf:
                    followed.append(Followed(references[index], forbidden_by="sparse_output"))
                else:
                    followed.append(Followed(references[index], log_prob, score, step, token, before))
            return followed

        found, _ = self._run("references", search, width, writable)
        return [found.get(i, Followed(text, forbidden_by=broken[i])) for i, text in enumerate(references)]

    def _beam(self, width: int) -> tuple[Results, Results]:
        """What a beam finds, and what it would find without the length penalty.

        One run gives both. The penalty decides only which finished hypothesis wins, and delays the end.
        """

        def search(indices: list[int], source: Tensor, scoring: Scoring) -> list[tuple[Hypothesis, ...]]:
            likeliest = Finished.empty(len(source), 1, source.device)

            def note(step: Step) -> None:
                nonlocal likeliest
                likeliest = with_ended(likeliest, step, scoring._replace(length_penalty=0.0))

            best = beam_search(self.translator.stepper, source, scoring, width, watch=note)
            return [(a, b) for [a], [b] in zip(best.hypotheses(), likeliest.hypotheses(), strict=True)]

        found, seconds = self._run(f"beam {width}", search, width)
        best, likeliest = zip(*found.values(), strict=True)
        return self._results(best, seconds), self._results(likeliest, None)

    def _exact(self, name: str, beams: Sequence[Results], budget: int) -> Results:
        """Exact search from the best of `beams`. It never sees a reference, which would raise its score."""

        def search(indices: list[int], source: Tensor, scoring: Scoring) -> list[Hypothesis]:
            best = (max((beam.outputs[i] for beam in beams), key=lambda each: each.score) for i in indices)
            seeds = [Hypothesis(each.tokens, each.log_prob, each.score) for each in best]
            return exact_search(self.translator.stepper, source, scoring, seeds, budget)

        found, seconds = self._run(name, search, STARTING_BEAM_WITH_PENALTY)
        return self._results(list(found.values()), seconds)

    def _results(self, hypotheses: Sequence[Hypothesis], seconds: float | None) -> Results:
        texts = self.translator.model.target_tokenizer.decode([each.tokens for each in hypotheses])
        both = zip(map(clean, texts), hypotheses, strict=True)
        return Results([Translation(t, h.log_prob, h.score, h.tokens, h.proven) for t, h in both], seconds)

    @torch.inference_mode()
    def _run(
        self, name: str, search: Search[T], width: int, indices: Sequence[int] | None = None
    ) -> tuple[dict[int, T], float]:
        """The results of `search` by index, in order, and the seconds that it took."""

        def search_batch(batch: list[int]) -> Sequence[T]:
            sources = [self.sources[index] for index in batch]
            return search(batch, self.collate(sources), self.translator.scoring(sources, self.options))

        chosen = range(len(self.sources)) if indices is None else indices
        lengths = {index: self.translator.model.source.cost(self.sources[index]) for index in chosen}
        started, device = time.perf_counter(), self.translator.device
        with Progress(name.capitalize(), len(lengths), "lines") as bar:
            found = in_batches(search_batch, lengths, self.batch_size, width, bar.update, device)
        return dict(sorted(found.items())), time.perf_counter() - started


def _steps_lost(
    stepper: Stepper, source: Tensor, target: Tensor, scoring: Scoring, width: int
) -> list[int | None]:
    """The step at which each row of `target` [B,T] falls out of the beam; None if it finishes there."""
    survived = torch.zeros_like(target[:, 0])

    def note(step: Step) -> None:
        sentences, prefixes = step.after.sentences, step.after.tokens[..., 1:]
        if prefixes.shape[-1] <= target.shape[1]:
            filled = torch.maximum(step.after.log_probs, step.ended) > -torch.inf
            same = (prefixes == target[sentences, None, : prefixes.shape[-1]]).all(-1)
            survived[sentences] += (filled & same).any(1)

    # Asked for as many translations as it has slots, the beam runs until no hypothesis is left.
    beam_search(stepper, source, scoring, width, n_best=width, watch=note)
    lengths = (target != PAD).sum(1).tolist()
    return [steps + 1 if steps < lengths[row] else None for row, steps in enumerate(survived.tolist())]
