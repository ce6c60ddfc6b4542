"""Writing last.ckpt at moments from which a run resumes exactly, and stopping there on a signal."""

import logging
import time
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seq2lab.tracking.loggers import MetricsFile
from seq2lab.training.checkpoints import FORMAT
from seq2lab.training.distributed import gather
from seq2lab.training.endings import Signals, Stopped
from seq2lab.training.state import TrainState

log = logging.getLogger(__name__)


class LastCheckpoint(Callback):
    """Saves after each validation, every few minutes, on a signal, and at the end.

    It saves when the next step begins, before any callback that has a state. By then every hook of the last
    step has run, those of its validation and its epoch included, and none of the new one has.
    """

    def __init__(self, state: TrainState, metrics: MetricsFile, signals: Signals) -> None:
        self.path, self.seconds = state.folder.checkpoint, 60 * state.plan.trainer.checkpoint_minutes
        self.facts, self.metrics, self.signals = state.facts, metrics, signals
        self._saved_at, self._has_validated, self._has_ended = time.monotonic(), False, False
        self._restored: dict[str, Any] = {}
        self._unsaved_at_start: dict[str, str] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._first_step = trainer.global_step
        trainer.callback_metrics.update(self._restored.get("callback_metrics", {}))
        trainer.should_stop = self._restored.get("should_stop", False)
        # A callback may have frozen weights when the epoch began, and that hook does not fire again.
        for name, learns in self._restored.get("requires_grad", {}).items():
            module.get_parameter(name).requires_grad_(learns)
        for name in self._restored.get("unsaved", []):
            log.warning(f"{name} had changed, but has no state_dict. This may not repeat an unbroken run.")

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._has_validated = not trainer.sanity_checking

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, batch: Any, index: int) -> None:
        if trainer.global_step == self._first_step and not self._unsaved_at_start:
            self._unsaved_at_start = _unsaved_attributes(trainer)
        if index % trainer.accumulate_grad_batches == 0 and trainer.global_step > self._first_step:
            self._save_if(self._has_validated or time.monotonic() - self._saved_at >= self.seconds, trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._has_ended = True
        self._save_if(True, trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: Any) -> None:
        changed = _unsaved_attributes(trainer).items() - self._unsaved_at_start.items()
        checkpoint["seq2lab"] = {
            "format": FORMAT,
            **vars(self.facts),
            "has_ended": self._has_ended,
            "metrics": self.metrics.text(),
            "callback_metrics": dict(trainer.callback_metrics),
            "should_stop": trainer.should_stop,
            "requires_grad": {name: weight.requires_grad for name, weight in module.named_parameters()},
            "unsaved": [name for name, _ in changed],
        }

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: Any) -> None:
        if not checkpoint["seq2lab"].get("has_ended"):
            self._restored = checkpoint["seq2lab"]

    def _save_if(self, is_due: bool, trainer: Trainer) -> None:
        # The ranks hear a signal, and see the time, at different moments, but must act as one.
        heard, due = zip(*gather((self.signals.heard, is_due)), strict=True)
        if any(heard) or any(due):
            trainer.save_checkpoint(self.path, weights_only=False)
            self._saved_at, self._has_validated = time.monotonic(), False
        if any(heard):
            raise Stopped(max(heard))


def _unsaved_attributes(trainer: Any) -> dict[str, str]:
    """The attributes, as text, of each of the user's own callbacks that saves no state."""
    own = (each for each in trainer.callbacks if not each.__module__.startswith(("seq2lab.", "lightning.")))
    return {each.state_key: repr(vars(each)) for each in own if type(each).state_dict is Callback.state_dict}
