"""Early stopping by `trainer.patience`."""

import logging
import math
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seq2lab.training.callbacks.saving import BestModel

log = logging.getLogger(__name__)


class Patience(Callback):
    """Stops after so many validations in a row with neither a better model nor a lower loss.

    The loss counts too, because BLEU can stay at 0 for long while a model learns.
    """

    def __init__(self, best: BestModel, validations: int | None) -> None:
        self.best, self.validations = best, validations
        self.lowest_loss, self.waited = math.inf, 0

    @property
    def has_run_out(self) -> bool:
        return self.validations is not None and self.waited >= self.validations

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        loss = self.best.search.scores["loss"]
        has_improved = self.best.step == trainer.global_step or loss < self.lowest_loss
        self.lowest_loss, self.waited = min(loss, self.lowest_loss), 0 if has_improved else self.waited + 1
        if self.has_run_out and not trainer.should_stop and trainer.global_step < trainer.max_steps:
            log.info("Stopping early: no progress in %d validations (trainer.patience).", self.waited)
            trainer.should_stop = True

    def state_dict(self) -> dict[str, Any]:
        return {"lowest_loss": self.lowest_loss, "waited": self.waited}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.lowest_loss, self.waited = state_dict["lowest_loss"], state_dict["waited"]
