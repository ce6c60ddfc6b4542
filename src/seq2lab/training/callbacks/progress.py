"""How fast a run goes and how far it has come, for the log and the terminal."""

import logging
import time
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seq2lab.core.progress import Progress
from seq2lab.training.callbacks.intervals import ends_step, logs_a_row
from seq2lab.training.callbacks.saving import BestModel
from seq2lab.training.data import Batch
from seq2lab.training.schedule import Schedule

log = logging.getLogger(__name__)


class Throughput(Callback):
    """Counts tokens and seconds. Making batches counts; a validation or a checkpoint stops the clock."""

    def __init__(self) -> None:
        self.seconds, self.tokens = 0.0, 0
        self._at_last_row = 0.0, 0
        self._since: float | None = None

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._since = self._since or time.perf_counter()

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Batch, index: int) -> None:
        now = time.perf_counter()
        self.seconds, self._since = self.seconds + now - (self._since or now), now
        self.tokens += batch.step_tokens if ends_step(trainer, index) else 0
        if logs_a_row(trainer, index):
            (seconds, tokens), self._at_last_row = self._at_last_row, (self.seconds, self.tokens)
            module.log("train/tokens_per_second", (self.tokens - tokens) / (self.seconds - seconds))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._since = None

    def state_dict(self) -> dict[str, Any]:
        if self._since:  # a GPU has just been waited for
            self.seconds, self._since = self.seconds + time.perf_counter() - self._since, None
        return {"seconds": self.seconds, "tokens": self.tokens, "at_last_row": self._at_last_row}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds, self.tokens = state_dict["seconds"], state_dict["tokens"]
        self._at_last_row = state_dict["at_last_row"]


class StepBar(Callback):
    """One progress bar for the whole run, which also shows what is logged with `prog_bar=True`."""

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._bar = Progress("Training", trainer.max_steps, "steps", trainer.global_step)

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int) -> None:
        self._bar.update(trainer.global_step - self._bar.n)
        if logs_a_row(trainer, index):
            loss, speed = (trainer.callback_metrics[f"train/{key}"] for key in ("loss", "tokens_per_second"))
            own = "".join(f", {name} {value:.3g}" for name, value in trainer.progress_bar_metrics.items())
            self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s{own}", refresh=False)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()


class ValidationReport(Callback):
    """Prints a line for each validation."""

    def __init__(self, best: BestModel, schedule: Schedule) -> None:
        self.best, self.schedule = best, schedule

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not self.best.search.counts(trainer):
            return
        search, schedule, step = self.best.search, self.schedule, trainer.global_step
        scores, seen, size = search.scores, len(search.indices), len(search.all_pairs)
        fit = "perplexity" if "perplexity" in scores else "loss"
        log.info(
            f"Step {step:,} of {schedule.total_steps:,} (epoch {step / schedule.steps_per_epoch:.1f}): "
            + ("synthetic validation" if search.model.spec.synthetic else "validation")
            + f" {search.summary}, {fit} {scores[fit]:.2f}"
            + (f" on {seen:,} of {size:,} lines" if seen < size else "")
            + (" (best)" if self.best.step == step > 0 else "")
        )
