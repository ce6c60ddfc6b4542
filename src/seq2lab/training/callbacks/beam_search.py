"""Validation by beam search."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seq2lab.data.pairs import Pair
from seq2lab.metrics.scorer import Scorer
from seq2lab.metrics.strings import Unit
from seq2lab.store import Model
from seq2lab.training.callbacks.training_loss import perplexity
from seq2lab.training.data import ValidationBatch
from seq2lab.training.held_out import translate_all
from seq2lab.translator import Translation, Translator


class BeamSearchValidation(Callback):
    """Translates the pairs that the validation loop has seen, and logs each metric as val/NAME.

    It comes before the user's callbacks, so they see the scores, and averaged weights are still in place.
    """

    def __init__(
        self,
        model: Model,
        pairs: Sequence[Pair],
        new_scorer: Callable[[Sequence[Pair], bool, Unit | None], Scorer],
        whole_lines: bool,
        cuda_graphs: bool = False,
    ) -> None:
        self.model, self.all_pairs, self.new_scorer, self.whole_lines = model, pairs, new_scorer, whole_lines
        self.cuda_graphs, self.grouped = cuda_graphs, model.spec.groups([pair.source for pair in pairs])
        # Of the latest validation:
        self.indices: list[int] = []
        self.by_source: dict[str, Translation] = {}
        self.scores: dict[str, float] = {}
        self.summary = ""

    @cached_property
    def translator(self) -> Translator:
        """One for the whole run, so that its graphs are captured only once."""
        return Translator(self.model, cuda_graphs=self.cuda_graphs)

    @property
    def pairs(self) -> list[Pair]:
        return [self.all_pairs[index] for index in sorted(self.indices)]

    @property
    def translations(self) -> list[Translation]:
        return [self.by_source[pair.source] for pair in self.pairs]

    def on_validation_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.indices = []

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: ValidationBatch, *_: Any
    ) -> None:
        self.indices += batch.indices

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        pairs = self.pairs
        self.by_source = translate_all(self.translator, pairs, self.whole_lines)
        scorer = self.new_scorer(pairs, self.grouped, self.model.spec.error_unit)
        found = scorer.scores([each.text for each in self.translations])
        self.summary = scorer.summary(found)
        loss = float(trainer.callback_metrics["val/loss"])
        scores = {"perplexity": perplexity(loss)} | {name: found[name] for name in scorer.metrics}
        module.log_dict({f"val/{name}": score for name, score in scores.items()})
        if len(pairs) < len(self.all_pairs):
            module.log("val/share_of_set", len(pairs) / len(self.all_pairs))
        self.scores = scores | {"loss": loss}
