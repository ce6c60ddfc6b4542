"""The LightningDataModule: one endless loader, whose every batch follows from the seed and the step."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import lightning
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from seq2lab.config.schema import TrainerSettings
from seq2lab.data.batching import BatchPlan, batches_by_length, pad
from seq2lab.data.prepare import Prepared
from seq2lab.data.sampling import new_sampler
from seq2lab.data.tokenizer import PAD
from seq2lab.sources import Source

ENDLESS = 10**12

Rows = list[list[int] | NDArray[np.int32]]


class Batch(NamedTuple):
    source: Tensor  # [B,S]
    target: Tensor  # [B,T]
    number: int  # among all the batches of the run, on every rank
    step_tokens: int  # real target tokens in the whole optimizer step, across ranks and accumulation
    mean_tokens: float  # their mean over the steps of an epoch, without subword sampling
    micro_batches: list[tuple[Tensor, Tensor]]  # the same pairs in parts, or none if they fit in one


class Batches(Dataset[Batch]):
    """One rank's batches. Every rank plans the same steps and takes its share, so no pair is repeated."""

    def __init__(
        self,
        corpus: Prepared,
        source: Source,
        plan: BatchPlan,
        accumulation: int,
        rank: int,
        ranks: int,
        most_tokens: int | None = None,
    ) -> None:
        self.most_tokens = most_tokens
        self.corpus = corpus
        self.source = source
        self.plan = plan
        self.accumulation = accumulation
        self.rank = rank
        self.ranks = ranks
        tokenizers = (corpus.source_tokenizer, corpus.target_tokenizer) if corpus.sampling else ()
        self.samplers = [new_sampler(tokenizer, corpus.sampling) for tokenizer in tokenizers]
        self._step = -1
        self._sides: list[Rows] = []

    def __getitem__(self, index: int) -> Batch:
        step, part = divmod(index, self.accumulation)
        if step != self._step:
            self._step, self._sides = step, self._whole_step(step)
        sources, targets = self._sides
        mine = range(part * self.ranks + self.rank, len(sources), self.accumulation * self.ranks)
        # A rank with no pair left must still take part in the step, so it gets one that counts for nothing.
        source, target = self._padded(mine or [0])
        if not mine:
            target.fill_(PAD)
        tokens = sum(map(len, targets)) + len(targets)
        number = index * self.ranks + self.rank
        return Batch(source, target, number, tokens, self.plan.mean_tokens, self._micro_batches(mine))

    def _padded(self, rows: Sequence[int]) -> tuple[Tensor, Tensor]:
        sources, targets = ([side[row] for row in rows] for side in self._sides)
        return self.source.collate(sources), torch.from_numpy(pad(targets))

    def _micro_batches(self, rows: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
        if self.most_tokens is None:
            return []
        sources, targets = self._sides
        lengths = [max(self.source.cost(sources[row]), len(targets[row])) for row in rows]
        parts = batches_by_length(lengths, len(rows), self.most_tokens)
        return [self._padded([rows[index] for index in part]) for part in parts] if len(parts) > 1 else []

    def _whole_step(self, step: int) -> list[Rows]:
        """The sources and the targets of all ranks. Each rank draws the same, and so knows their lengths."""
        pairs = self.plan.batch(step).tolist()
        sides = self.corpus.train_source, self.corpus.train_target
        if not self.samplers:
            return [[side[pair] for pair in pairs] for side in sides]
        random = Random(f"{self.plan.seed} {step}")
        return [
            [sampler.sample(side[pair].tolist(), random) for pair in pairs]
            for sampler, side in zip(self.samplers, sides, strict=True)
        ]


class ParallelData(lightning.LightningDataModule):
    def __init__(self, corpus: Prepared, source: Source, settings: TrainerSettings, seed: int) -> None:
        super().__init__()
        self.source = source
        self.corpus = corpus
        self.accumulation = settings.accumulate_grad_batches
        self.plan = BatchPlan(
            corpus.train_source.lengths, corpus.train_target.lengths, settings.pairs_per_step, seed
        )
        self.most_tokens = settings.most_tokens
        self.first_step = 0

    def train_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer is not None
        batches = Batches(
            self.corpus,
            self.source,
            self.plan,
            self.accumulation,
            self.trainer.global_rank,
            self.trainer.world_size,
            self.most_tokens,
        )
        first = self.first_step * self.accumulation
        # No step waits for the GPU, so the host pins and sends the next batch while this one is computed.
        pinned = self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(batches, batch_size=None, sampler=range(first, first + ENDLESS), pin_memory=pinned)

    def state_dict(self) -> dict[str, Any]:
        assert self.trainer is not None
        return {"step": self.trainer.global_step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.first_step = state_dict["step"]
