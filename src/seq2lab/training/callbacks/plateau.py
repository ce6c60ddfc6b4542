"""Lowering the learning rate when a validation score stops improving."""

from typing import Any

from lightning import Callback, LightningModule, Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from seq2lab.errors import UserError, suggest
from seq2lab.training.targets import TARGET, call


class StepOnPlateau(Callback):
    """Steps torch's ReduceLROnPlateau after each validation, which Lightning cannot do."""

    def __init__(self, kind: type[ReduceLROnPlateau], config: dict[str, Any], metric: str, mode: str) -> None:
        """Unless the `scheduler` section has a `monitor`, it follows `metric` in this `mode`."""
        self.kind = kind
        self.options = {k: v for k, v in config.items() if k not in ("name", TARGET) and v is not None}
        self.monitor = self.options.pop("monitor", metric)
        if self.monitor == metric and self.options.setdefault("mode", mode) != mode:
            raise UserError(
                f"For {metric}, scheduler.mode must be {mode}. Or set scheduler.monitor=val/loss."
            )
        if "mode" not in self.options and not self.monitor.endswith(("loss", "perplexity")):
            raise UserError(f"Say whether {self.monitor} should rise or fall: scheduler.mode=max or min.")
        self._progress: dict[str, Any] = {}

    def build(self, optimizer: Optimizer) -> ReduceLROnPlateau:
        return call(self.kind, self.options, "scheduler", optimizer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        if self.monitor not in (logged := trainer.callback_metrics):
            raise UserError(f"scheduler.monitor cannot be {self.monitor}. {suggest(self.monitor, logged)}")
        scheduler = self.build(trainer.optimizers[0])  # anew, so that a resumed run may change its settings
        vars(scheduler).update(self._progress)
        scheduler.step(float(logged[self.monitor]))
        self._progress = {
            key: getattr(scheduler, key) for key in ("best", "num_bad_epochs", "cooldown_counter")
        }

    def state_dict(self) -> dict[str, Any]:
        return {self.monitor: self._progress}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._progress = state_dict.get(self.monitor, {})
