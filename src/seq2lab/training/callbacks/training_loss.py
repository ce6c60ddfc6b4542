"""The training loss, as a mean over the tokens since the last row, and the check that it stays finite."""

import logging
import math
from collections.abc import Iterable
from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torch.optim import Optimizer

from seq2lab.errors import UserError
from seq2lab.models.seq2seq import Loss
from seq2lab.training.callbacks.intervals import ends_step, logs_a_row
from seq2lab.training.data import Batch
from seq2lab.training.distributed import gather

log = logging.getLogger(__name__)


def perplexity(module: Any, nll: float) -> dict[str, float]:
    """A sparse output layer has none, as it may give a reference no probability."""
    return {} if module.network.output.is_sparse else {"perplexity": math.exp(min(nll, 100))}


class TrainingLoss(Callback):
    """Logs the loss, its named terms, the perplexity, the learning rate and the gradient's norm.

    The losses stay on the device until a row is due, because reading one waits for a GPU.
    """

    def __init__(self) -> None:
        self.sums: dict[str, float] = {}  # over all ranks
        self.tokens = 0
        self._unread: list[list[Loss]] = []

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Optimizer) -> None:
        self._learning_rate = optimizer.param_groups[-1]["lr"]

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Batch, index: int) -> None:
        self._unread.append(outputs["parts"])
        if batch.side and batch.number == 0:
            for name in sorted(batch.side.extras.keys() - batch.side.read):
                remedy = "Set loss.alignment" if name == "links" else "Check its name"
                log.warning("No loss term has read data.extras.%s. %s, or remove it.", name, remedy)
        self.tokens += batch.step_tokens if ends_step(trainer, index) else 0
        if logs_a_row(trainer, index):
            self._read()
            means = {name: total / self.tokens for name, total in self.sums.items()}
            self.sums, self.tokens = {}, 0
            means |= perplexity(module, means.pop("nll"))
            means |= {"learning_rate": self._learning_rate, "gradient_norm": module.gradient_norm}
            module.log_dict({f"train/{name}": value for name, value in means.items()})

    def state_dict(self) -> dict[str, Any]:
        self._read()
        return {"sums": self.sums, "tokens": self.tokens}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.sums, self.tokens = dict(state_dict["sums"]), state_dict["tokens"]

    def _read(self) -> None:
        """Add up batch by batch, so that the rounding does not depend on when checkpoints fall."""
        mine = [[_as_numbers(part) for part in parts] for parts in self._unread]
        self._unread = []
        for on_each_rank in zip(*gather(mine), strict=True):
            for name, value in (item for parts in on_each_rank for part in parts for item in part.items()):
                self.sums[name] = self.sums.get(name, 0.0) + value


def _as_numbers(loss: Loss) -> dict[str, float]:
    if taken := loss.terms.keys() & {"loss", "nll", "perplexity", "learning_rate", "gradient_norm"}:
        raise UserError(f"A loss term cannot be named {min(taken)!r}, which the log uses. Rename it.")
    return {name: float(value) for name, value in {"loss": loss.total, "nll": loss.nll, **loss.terms}.items()}


class Diverged(Exception):
    """The loss or the weights are infinite or not a number."""


class DivergenceCheck(Callback):
    """Stops before anything good is overwritten. It looks at each loss, and at each checkpoint's weights."""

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
