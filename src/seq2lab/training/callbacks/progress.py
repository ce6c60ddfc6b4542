"""What the terminal shows during training."""

import logging
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

from seq2lab.training.callbacks.intervals import logs_a_row
from seq2lab.training.callbacks.saving import BestModel
from seq2lab.training.schedule import Schedule

log = logging.getLogger(__name__)


class StepBar(Callback):
    """One progress bar for the whole run, which also shows what is logged with `prog_bar=True`."""

    def __init__(self) -> None:
        self._bar = tqdm(disable=True)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar = tqdm(
            desc="Training",
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            leave=False,
            dynamic_ncols=True,
            smoothing=0.02,
            disable=None if trainer.is_global_zero else True,
        )

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self._bar.update(trainer.global_step - self._bar.n)
        if logs_a_row(trainer, index):
            loss, speed = (trainer.callback_metrics[f"train/{key}"] for key in ("loss", "tokens_per_second"))
            own = "".join(f", {name} {value:.3g}" for name, value in trainer.progress_bar_metrics.items())
            self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s{own}", refresh=False)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        self._bar.close()


class ValidationReport(Callback):
    """Prints a line for each validation."""

    def __init__(self, best: BestModel, schedule: Schedule) -> None:
        self.best, self.schedule = best, schedule

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        search, schedule, step = self.best.search, self.schedule, trainer.global_step
        scores, seen, size = search.scores, len(search.indices), len(search.all_pairs)
        log.info(
            f"Step {step:,} of {schedule.total_steps:,} (epoch {step / schedule.steps_per_epoch:.1f}): "
            + ("synthetic validation" if search.model.spec.synthetic else "validation")
            + f" {search.summary}, perplexity {scores['perplexity']:.2f}"
            + (f" on {seen:,} of {size:,} lines" if seen < size else "")
            + (" (best)" if self.best.step == step else "")
        )
