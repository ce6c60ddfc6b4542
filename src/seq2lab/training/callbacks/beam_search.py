"""Translating a held-out set with the work shared among the ranks, and validating by that."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer

from seq2lab.core.progress import Progress
from seq2lab.data.kinds import Task
from seq2lab.data.notices import Notices
from seq2lab.data.pairs import Pair
from seq2lab.inference.translator import Translation, Translator
from seq2lab.search.batches import in_batches
from seq2lab.training.callbacks.training_loss import perplexity
from seq2lab.training.data import ValidationBatch
from seq2lab.training.distributed import gather, rank, world_size
from seq2lab.training.state import TrainState


class BeamSearchValidation(Callback):
    """Translates the pairs that the validation loop has seen, and logs each metric as val/NAME.

    It comes before the user's callbacks, so they see the scores, and averaged weights are still in place.
    """

    def __init__(self, state: TrainState) -> None:
        self.model, self.plan, self.all_pairs = state.model, state.plan, state.corpus.valid
        self.corpus = state.corpus
        # Of the latest validation:
        self.indices: list[int] = []
        self.by_source: dict[str, Translation] = {}
        self.scores: dict[str, float] = {}
        self.summary = ""

    @cached_property
    def translator(self) -> Translator:
        """One for the whole run, so that its graphs are captured only once."""
        return Translator(self.model, cuda_graphs=self.plan.trainer.cuda_graphs)

    @property
    def pairs(self) -> list[Pair]:
        return [self.all_pairs[index] for index in sorted(self.indices)]

    def counts(self, trainer: Trainer) -> bool:
        """A pretrained model's sanity check is a whole validation, and shows what fine-tuning gains."""
        return not trainer.sanity_checking or bool(self.plan.pretrained)

    def on_validation_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.indices = []

    def on_validation_batch_start(self, trainer: Any, module: Any, batch: ValidationBatch, *_: Any) -> None:
        self.indices += batch.indices

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        pairs = self.pairs
        self.by_source = translate_all(self.translator, pairs, self.plan.validation.whole_lines)
        rows, whole = sorted(self.indices), self.corpus.untagged("valid")
        parts, texts = self.corpus.parts("valid", rows), [self.by_source[pair.source].text for pair in pairs]
        scorer = self.plan.scorer([whole[row] for row in rows], parts, self.model.spec.error_unit)
        found = scorer.scores(texts)
        self.summary = scorer.summary(found)
        loss = float(trainer.callback_metrics["val/loss"])
        scores = perplexity(module, loss) | {name: found[name] for name in scorer.metrics}
        module.log_dict({f"val/{name}": score for name, score in scores.items()})
        for corpus, own in scorer.by_corpus(texts).items() if any(scorer.corpora) else ():
            module.log_dict({f"val/{corpus}/{name}": own[name] for name in scorer.metrics})
        if len(pairs) < len(self.all_pairs):
            module.log("val/share_of_set", len(pairs) / len(self.all_pairs))
        self.scores = scores | {"loss": loss}


def translate_all(translator: Translator, pairs: Iterable[Pair], whole_lines: bool) -> dict[str, Translation]:
    """The translation of each distinct source. The shares are not padded to one size."""
    ranks = world_size()
    distinct = list(dict.fromkeys(pair.source for pair in pairs))
    sources = distinct[rank() :: ranks]
    # The notices are never reported: a model in training would raise them at every validation.
    options: dict[str, Any] = {"split_sentences": False if whole_lines else None, "notices": Notices()}
    with Progress("Searching", len(sources), "lines") as bar:
        found = translator.search(sources, progress=bar.update, **options)
    shares = gather([translations[0] for translations in found])
    return {source: shares[index % ranks][index // ranks] for index, source in enumerate(distinct)}


@torch.inference_mode()
def mean_loss(translator: Translator, pairs: Sequence[Pair]) -> float:
    """The loss of a reference token, as val/loss."""
    own, model = pairs[rank() :: world_size()], translator.model
    sources = translator.encode(pair.source for pair in own)
    targets = model.target_tokenizer.encode([model.target_tokenizer.normalise(pair.target) for pair in own])

    def shares(rows: list[int]) -> list[float]:
        batch = translator.collate([sources[i] for i in rows]), translator.tensor([targets[i] for i in rows])
        return [float(model.network.loss(*batch).nll) / len(rows)] * len(rows)

    lengths = {i: max(model.source.cost(row), len(targets[i])) for i, row in enumerate(sources)}
    sums = gather((sum(in_batches(shares, lengths, 32).values()), sum(len(row) + 1 for row in targets)))
    return sum(nll for nll, _ in sums) / sum(tokens for _, tokens in sums)


def spread_by_length(pairs: Sequence[Pair], count: int, task: Task) -> list[int]:
    """The indices of up to `count` pairs, from short to long (pictures by caption): the same every time."""
    lengths = [len(pair.source if task.reads_text else pair.target) for pair in pairs]
    order = sorted(range(len(pairs)), key=lengths.__getitem__)
    return list(dict.fromkeys(order[int((number + 0.5) / count * len(order))] for number in range(count)))
