"""Stopping a run whose numbers are no longer finite, before it overwrites anything good."""

from collections.abc import Iterable
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from seq2lab.training.callbacks.intervals import logs_a_row


class Diverged(Exception):
    """The loss or the weights are infinite or not a number."""


class DivergenceCheck(Callback):
    """Looks at each logged loss, and at the weights before each checkpoint."""

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        if logs_a_row(trainer, index):
            _check(trainer, [trainer.callback_metrics["train/loss"]])

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        _check(trainer, [trainer.callback_metrics["val/loss"]])

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: Any) -> None:
        _check(trainer, module.parameters())


def _check(trainer: Trainer, tensors: Iterable[Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise Diverged(f"The loss or the weights stopped being finite by step {trainer.global_step:,}.")
