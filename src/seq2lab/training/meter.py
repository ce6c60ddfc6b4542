"""The callback that times training, logs its figures and draws the progress bar."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning
import torch
from tqdm import tqdm

from seq2lab.training.record import Record
from seq2lab.training.schedule import Schedule
from seq2lab.training.team import Team


class Diverged(Exception):
    def __init__(self, step: int) -> None:
        super().__init__(f"The loss or the weights stopped being finite by step {step:,}.")


def perplexity(loss: float) -> float:
    return math.exp(min(loss, 100))


def ends_step(trainer: lightning.Trainer, batch_idx: int) -> bool:
    """Whether the optimizer stepped after this batch, which under accumulation it may not have."""
    return (batch_idx + 1) % trainer.accumulate_grad_batches == 0


class Meter(lightning.Callback):
    def __init__(self, schedule: Schedule, every: int, record: Record, team: Team) -> None:
        self.schedule = schedule
        self.every = every
        self.record = record
        self.team = team
        self.seconds = 0.0  # in training steps, batching included
        self.tokens = 0
        # Since the last row: this rank's sums of each batch, still on the device, and the team's totals.
        self._pending: list[torch.Tensor] = []
        self._window = {"loss": 0.0, "surprise": 0.0, "tokens": 0, "start": 0.0}

    def on_train_start(self, trainer: lightning.Trainer, module: lightning.LightningModule) -> None:
        self._bar = tqdm(
            desc="Training",
            total=self.schedule.total_steps,
            initial=trainer.global_step,
            unit="step",
            leave=False,
            dynamic_ncols=True,
            smoothing=0.02,
            disable=None if self.team.leads else True,
        )
        self._since = time.perf_counter()

    def on_train_batch_end(
        self, trainer: lightning.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._pending.append(outputs["sums"].detach())
        if not ends_step(trainer, batch_idx):
            return
        step = trainer.global_step
        self.tokens += batch.step_tokens
        self._window["tokens"] += batch.step_tokens
        self._bar.update()
        if step % self.every == 0 or self.schedule.validates_at(step):
            with self.paused(step):
                self._log(step, module)

    @contextmanager
    def paused(self, step: int) -> Iterator[None]:
        """Stop the clock for other work than training. Only here is the loss read: that waits for a GPU."""
        if self._pending:
            # Batch by batch, so that the totals do not depend on when checkpoints fall.
            for batch in zip(*self.team.gather(torch.stack(self._pending).tolist()), strict=True):
                self._window["loss"] += sum(loss for loss, _ in batch)
                self._window["surprise"] += sum(surprise for _, surprise in batch)
            self._pending.clear()
        self.seconds += time.perf_counter() - self._since
        if not math.isfinite(self._window["loss"]):
            raise Diverged(step)
        yield
        self._since = time.perf_counter()

    def position(self, step: int) -> dict[str, float]:
        return {"epoch": step / self.schedule.steps_per_epoch, "train_seconds": self.seconds}

    def _log(self, step: int, module: Any) -> None:
        window, self._window = (
            self._window,
            {"loss": 0.0, "surprise": 0.0, "tokens": 0, "start": self.seconds},
        )
        loss, speed = window["loss"] / window["tokens"], window["tokens"] / (self.seconds - window["start"])
        self._bar.set_postfix_str(f"loss {loss:.3f}, {speed:,.0f} tokens/s", refresh=False)
        metrics = {
            "train/loss": loss,
            "train/perplexity": perplexity(window["surprise"] / window["tokens"]),
            "train/learning_rate": module.learning_rate,
            "train/gradient_norm": float(module.gradient_norm),
            "train/tokens_per_second": speed,
        }
        self.team.lead(lambda: self.record.log(step, self.position(step) | metrics))

    def close(self) -> None:
        if hasattr(self, "_bar"):
            self._bar.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds,
            "tokens": self.tokens,
            "window": self._window,
            "rows": self.record.lines,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds, self.tokens, self._window = (state_dict[key] for key in ("seconds", "tokens", "window"))
        self.record.lines = list(state_dict["rows"])
