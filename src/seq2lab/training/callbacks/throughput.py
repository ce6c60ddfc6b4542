"""The time spent in training steps, and the tokens trained on in that time."""

import time
from typing import Any

from lightning import Callback, LightningModule, Trainer

from seq2lab.threads import adapt_to_load
from seq2lab.training.callbacks.intervals import ends_step, logs_a_row
from seq2lab.training.data import Batch


class Throughput(Callback):
    """Its clock includes making batches. It stops for a validation or a checkpoint, until the next batch."""

    def __init__(self) -> None:
        self.seconds, self.tokens = 0.0, 0
        self._at_last_row = 0.0, 0
        self._since: float | None = None

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self._since = self._since or time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Batch, index: int
    ) -> None:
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


class AdaptToLoad(Callback):
    """Lets torch's threads sleep between operations while the machine is busy."""

    def on_train_batch_start(self, *_: Any) -> None:
        adapt_to_load()
