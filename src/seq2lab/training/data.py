"""The LightningDataModule. Each training batch follows from the seed and the step, so a run can resume."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

import lightning
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.utils.data import DataLoader

from seq2lab.config.schema import TrainerSettings
from seq2lab.data.batching import BatchPlan, batches_by_length, pad
from seq2lab.data.extras import SideData
from seq2lab.data.lines import clean
from seq2lab.data.prepare import Prepared
from seq2lab.data.sampling import new_sampler
from seq2lab.data.tokenizer import PAD
from seq2lab.sources import Source
from seq2lab.training.distributed import rank, world_size
from seq2lab.training.prefetching import prefetched
from seq2lab.training.schedule import Schedule

VALIDATION_BATCH_SIZE, VALIDATION_BATCH_TOKENS = 32, 2000

Rows = list[tuple[Any, Any]]  # for each pair, what the `Source` has read, and the target's token ids


class Batch(NamedTuple):
    """One rank's pairs for one forward pass. Each row ends with the end token, and is padded on the right."""

    source: Tensor  # [B,S]
    target: Tensor  # [B,T]
    parts: list[tuple[Tensor, int, int]]  # each micro-batch's rows, S and T; none if the batch fits in one
    token_weight: float  # of one target token in the loss; the same in every batch of a run
    step_tokens: int  # real target tokens in the whole optimizer step, across ranks and accumulation
    number: int  # among all the batches of the run, on every rank
    side: SideData | None = None

    def micro_batches(self) -> list[tuple[Tensor, Tensor, SideData | None]]:
        """They are cut only now, so that they have any change that a callback has made to the batch."""
        source, target, side = self.source, self.target, self.side
        parts = [(source[at, :s], target[at, :t], side and side.select(at)) for at, s, t in self.parts]
        return parts or [(source, target, side)]


class ValidationBatch(NamedTuple):
    """One rank's share of the validation pairs at `indices`."""

    source: Tensor
    target: Tensor
    indices: list[int]


class ParallelData(lightning.LightningDataModule):
    """Every rank plans the same steps and takes its share, so no pair is repeated.

    `validated` are the indices of the validation pairs to use.
    """

    def __init__(
        self,
        corpus: Prepared,
        source: Source,
        settings: TrainerSettings,
        schedule: Schedule,
        seed: int,
        validated: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.corpus, self.source, self.settings, self.schedule = corpus, source, settings, schedule
        self.validated = validated
        self.sides = corpus.train_source, corpus.train_target
        self.plan = BatchPlan(
            self.sides[0].lengths, self.sides[1].lengths, settings.step_size, seed, corpus.epochs
        )
        self.samplers = [
            new_sampler(each, corpus.sampling) if each and corpus.sampling else None
            for each in corpus.tokenizers
        ]

    def train_dataloader(self) -> "Epoch":
        return Epoch(self)

    def val_dataloader(self) -> DataLoader[Any]:
        pairs = [self.corpus.valid[index] for index in self.validated]
        sources = self.source.read(self.source.normalise([pair.source for pair in pairs]))
        targets = self.corpus.target_tokenizer.encode([clean(pair.target) for pair in pairs])
        rows, batches = list(zip(sources, targets, strict=True)), []
        # Neighbours in the file share a batch, so that limit_val_batches does not pick out one length.
        for start in range(0, len(rows), VALIDATION_BATCH_SIZE):
            for part in self._parts(rows[start : start + VALIDATION_BATCH_SIZE], VALIDATION_BATCH_TOKENS):
                batches.append({self.validated[start + index]: rows[start + index] for index in part})
        # A loader makes one batch at a time. Without a generator, it would draw from the global one.
        return DataLoader(batches, batch_size=None, collate_fn=self._share_of, generator=torch.Generator())  # type: ignore[arg-type]

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return batch._replace(source=self.source.unpack(batch.source))

    def _share_of(self, rows: dict[int, tuple[Any, Any]]) -> ValidationBatch:
        return ValidationBatch(*self._collate([*rows.values()], rank(), world_size()), [*rows])

    def batches(self, step: int, rank: int, ranks: int) -> Iterator[Batch]:
        """A rank's batches for the optimizer step after `step` finished ones: several, under accumulation."""
        epoch, index = divmod(step, self.schedule.steps_per_epoch)
        if not self.settings.flags.get("overfit_batches"):
            index += epoch * self.plan.steps_per_epoch
        pairs = self.plan.batch(index).tolist()
        rows, accumulation = self._rows(step, pairs), self.settings.accumulate_grad_batches
        tokens, shares = sum(len(target) + 1 for _, target in rows), accumulation * ranks
        most_tokens = self.settings.most_tokens
        for share in range(rank, shares, ranks):
            source, target = self._collate(rows, share, shares)
            parts = self._parts(rows[share::shares], most_tokens) if most_tokens else []
            parts = parts if len(parts) > 1 else []
            yield Batch(
                source,
                target,
                parts=[(torch.tensor(part), _width(source, part), _width(target, part)) for part in parts],
                token_weight=shares / self.plan.mean_tokens,  # Lightning averages over the shares
                step_tokens=tokens,
                number=step * shares + share,
                side=self._side(pairs[share::shares] or pairs[:1]),
            )

    def _side(self, pairs: list[int]) -> SideData:
        corpus = self.corpus
        extras = {name: [bytes(each[i][:-1]).decode() for i in pairs] for name, each in corpus.extras.items()}
        unspaced = [any(corpus.unspaced)] * 2 if self.settings.both_directions else corpus.unspaced
        return SideData(extras, corpus.tokenizers, unspaced, set())

    def _rows(self, step: int, pairs: list[int]) -> Rows:
        """The pairs of all ranks. Each rank draws the same subwords, and so knows the step's length."""
        sides: list[list[Any]] = [[side[pair] for pair in pairs] for side in self.sides]
        random = Random(f"{self.plan.seed} {step}")
        for sampler, side in zip(self.samplers, sides, strict=True):
            if sampler:
                side[:] = [sampler.sample(row.tolist(), random) for row in side]
        if step < self.settings.both_directions * self.schedule.total_steps and random.random() < 0.5:
            sides.reverse()  # Ding et al. 2021: the source's language tells the model which way to go
        return list(zip(*sides, strict=True))

    def _parts(self, rows: Rows, most_tokens: int) -> list[list[int]]:
        lengths = [max(self.source.cost(source), len(target)) for source, target in rows]
        return batches_by_length(lengths, len(rows), most_tokens)

    def _collate(self, rows: Rows, share: int, shares: int) -> tuple[Tensor, Tensor]:
        """A rank with no pair left must still take part, so it gets one whose target is all padding."""
        sources, targets = zip(*(rows[share::shares] or rows[:1]), strict=True)
        target = torch.from_numpy(pad(targets))
        return self.source.pack(sources), target if share < len(rows) else target.fill_(PAD)


def _width(side: Tensor, rows: list[int]) -> int:
    """Of these rows, without the padding that they all have. Pictures have none."""
    return int((side[rows] != PAD).sum(1).max()) if side.dim() == 2 else side.shape[1]


class Epoch:
    """The training batches from the trainer's current step to the end of its epoch."""

    def __init__(self, data: ParallelData) -> None:
        self.data = data

    def __len__(self) -> int:
        return self.data.schedule.steps_per_epoch * self.data.settings.accumulate_grad_batches

    def __iter__(self) -> Iterator[Batch]:
        trainer, steps = self.data.trainer, self.data.schedule.steps_per_epoch
        assert trainer is not None
        # From pinned memory, the host sends the next batch to a GPU while this one is computed.
        pins = trainer.strategy.root_device.type == "cuda"
        left = range(trainer.global_step, (trainer.global_step // steps + 1) * steps)
        batches = (batch for step in left for batch in self.data.batches(step, rank(), world_size()))
        for batch in prefetched(batches) if pins else batches:
            yield apply_to_collection(batch, Tensor, Tensor.pin_memory) if pins else batch
