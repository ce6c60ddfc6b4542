"""The probability that a model gives to a translation that it did not choose."""

from collections.abc import Iterable
from typing import NamedTuple

import torch

from seq2lab.accelerate import weights_reused
from seq2lab.data.notices import Notices
from seq2lab.data.tokenizer import EOS
from seq2lab.errors import UserError
from seq2lab.inference.loaded import LoadedModel, Tags
from seq2lab.search.batches import in_batches
from seq2lab.search.forced import ForcedToken, force
from seq2lab.search.options import choose_options
from seq2lab.search.scoring import divisor
from seq2lab.sources.text import normalise_texts


class Scored(NamedTuple):
    """A model's log-probability and score of a given translation."""

    log_prob: float
    score: float
    tokens: list[tuple[str, float]]  # each one's label and log-probability, the end token last


class PairScorer(LoadedModel):
    """Scores given translations by teacher forcing."""

    def score(
        self,
        texts: Iterable[str],
        translations: Iterable[str],
        *,
        tags: Tags | None = None,
        length_penalty: float | None = None,
        batch_size: int | None = None,
        notices: Notices | None = None,
    ) -> list[Scored]:
        """The log-probability of a given translation of each text, in all and token by token."""
        penalty = choose_options({"length_penalty": length_penalty}, self.model.spec.search).length_penalty
        tokenizer = self.model.target_tokenizer
        lines = self.model.source.normalise(self.tagged(texts, tags))
        sources = self.model.source.read(lines)
        targets = tokenizer.encode(normalise_texts(tokenizer, translations, "Translation"))
        if len(sources) != len(targets):
            raise UserError(
                f"There are {len(sources)} texts but {len(targets)} translations. Give one for each."
            )
        gathered = notices or Notices()
        self.refuse_long_targets(targets, gathered.offset + 1)
        self.warn_of_several_sentences(lines, gathered)
        self.note_truncated(sources, gathered)
        if notices is None:
            gathered.report()

        def force_batch(indices: list[int]) -> list[list[ForcedToken]]:
            source = self.collate([sources[index] for index in indices])
            return force(self.stepper, source, self.tensor([targets[index] for index in indices]))

        cost = self.model.source.cost
        lengths = {index: max(cost(source), len(targets[index])) for index, source in enumerate(sources)}
        with torch.inference_mode(), weights_reused(), self.autocast():
            forced = in_batches(force_batch, lengths, batch_size, device=self.device)
        scored = []
        for index, target in enumerate(targets):
            log_probs = [token.log_prob for token in forced[index]]
            tokens = list(zip(tokenizer.labels([*target, EOS]), log_probs, strict=True))
            scored.append(Scored(sum(log_probs), sum(log_probs) / divisor(len(tokens), penalty), tokens))
        return scored
