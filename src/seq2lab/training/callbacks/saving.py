"""Keeping the weights that a validation has just scored, and stopping early if they stop improving."""

import logging
import math
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seq2lab.core.atomic import remove
from seq2lab.errors import UserError
from seq2lab.inference.store import CodeChanged, Model, load_model, save_model, save_weights
from seq2lab.inference.translator import Translation
from seq2lab.training.callbacks.beam_search import BeamSearchValidation
from seq2lab.training.state import TrainState

log = logging.getLogger(__name__)


class BestModel(Callback):
    """Saves the model with the best validation score. Of two with one score, the lower loss wins."""

    def __init__(self, search: BeamSearchValidation, state: TrainState) -> None:
        self.search, self.metric = search, state.plan.select_by
        self.folder = None if state.plan.trainer.is_trial else state.folder.model
        self.sign = 1 if state.plan.higher_is_better else -1
        self.score, self.loss, self.step = -self.sign * math.inf, math.inf, 0
        self.translations: dict[str, Translation] = {}  # by source, for the end to use again
        self.before: dict[str, float] | None = None  # a pretrained model's scores before the first step

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        """A run that resumes under edited code needs a new best model, since the saved one would not load."""
        if trainer.global_step and self.folder and _is_of_other_code(self.folder):
            self.score, self.loss = -self.sign * math.inf, math.inf

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not self.search.counts(trainer):
            return
        score, loss = self.search.scores[self.metric], self.search.scores["loss"]
        if (self.sign * score, -loss) > (self.sign * self.score, -self.loss):
            self.score, self.loss, self.step = score, loss, trainer.global_step
            self.translations = self.search.by_source
            if trainer.is_global_zero and self.folder:
                save_model(self.search.model, self.folder)
        module.log(f"val/best_{self.metric}", self.score)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking and self.search.counts(trainer):
            self.before = self.search.scores
            for logger in trainer.loggers:  # Lightning logs no sanity check
                logger.log_metrics({key: float(each) for key, each in trainer.callback_metrics.items()}, 0)

    def state_dict(self) -> dict[str, Any]:
        return {"score": self.score, "loss": self.loss, "step": self.step, "before": self.before}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.score, self.loss, self.step = state_dict["score"], state_dict["loss"], state_dict["step"]
        self.before = state_dict.get("before")


class Snapshots(Callback):
    """Keeps the weights of the last few validations, for `seq2lab average`."""

    def __init__(self, model: Model, count: int, folder: Path) -> None:
        self.model, self.count, self.folder = model, count, folder

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.count and trainer.is_global_zero and not trainer.sanity_checking:
            self.folder.mkdir(exist_ok=True)
            save_weights(self.model, self.folder / f"step-{trainer.global_step:08d}.safetensors")
            for old in sorted(self.folder.glob("step-*.safetensors"))[: -self.count]:
                remove(old)


def _is_of_other_code(folder: Path) -> bool:
    try:
        load_model(folder)
    except UserError as error:
        return isinstance(error, CodeChanged)
    return False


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
