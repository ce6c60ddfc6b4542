"""What follows from the step alone, so that a run resumes exactly: validating, logging and seeding."""

import random
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from seq2lab.training.data import Batch
from seq2lab.training.lightning_compat import validate_after_batch, validate_now
from seq2lab.training.schedule import Schedule


class Intervals(Callback):
    """Makes Lightning validate at the schedule's steps, the last step included, and log a row there.

    Left to itself, Lightning counts batches and not steps, and repeats a validation after resuming at one.
    """

    def __init__(self, schedule: Schedule, log_every: int) -> None:
        self.schedule = schedule
        self.log_every = log_every
        self._validated_at = -1

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        validate_after_batch(trainer, False)

    def on_train_batch_start(self, trainer: Any, module: LightningModule, batch: Any, index: int) -> None:
        validates = self.schedule.validates_at(trainer.global_step + 1)
        validate_after_batch(trainer, validates and ends_step(trainer, index))
        trainer.log_every_n_steps = 1 if validates else self.log_every

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._validated_at = trainer.global_step

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._validated_at < trainer.global_step:  # a callback has stopped the run at the end of an epoch
            validate_now(trainer)


class SeedEachBatch(Callback):
    """Seeds torch, NumPy and `random` from the run's seed and the batch's number, so no state is saved."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Batch, *_: Any) -> None:
        seed = int(np.random.SeedSequence([self.seed, batch.number]).generate_state(1)[0])
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)  # torch.manual_seed is slow: it seeds every kind of device
        if module.device.type != "cpu":
            torch.get_device_module(module.device).manual_seed(seed)


def ends_step(trainer: Trainer, batch_index: int) -> bool:
    """Whether the optimizer steps after this batch, which under accumulation it may not."""
    return (batch_index + 1) % trainer.accumulate_grad_batches == 0


def logs_a_row(trainer: Any, batch_index: int) -> bool:
    """At the end of a batch: whether Lightning is about to hand what was logged to the loggers."""
    is_due = trainer.global_step % trainer.log_every_n_steps == 0 or trainer.should_stop
    return is_due and ends_step(trainer, batch_index)
