"""last.ckpt: written whole or not at all, only between optimizer steps, and read without running code."""

import io
import pickle
import time
import warnings
import zipfile
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from seq2lab.atomic import write_atomically
from seq2lab.errors import UserError
from seq2lab.training.meter import Diverged, Meter, ends_step
from seq2lab.training.signals import Signals, Stopped

FORMAT = 1
_PARTS = {"seq2lab", "global_step", "state_dict", "optimizer_states", "callbacks", "loops"}
_UNREADABLE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch writes these checksums, but does not read them
                raise ValueError
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch has several for a foreign file
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            version = checkpoint["seq2lab"]["format"]
        if version == FORMAT and not checkpoint.keys() >= _PARTS:
            raise ValueError
    except (*_UNREADABLE, TypeError):
        raise UserError(
            f"{path} is damaged, or is not a seq2lab checkpoint. Restore it from a copy, "
            f"or start a new run from the best model with init_from={path.parent}"
        ) from None
    if version != FORMAT:
        raise UserError(
            f"{path} has format {version!r}, and this seq2lab reads format {FORMAT}. Upgrade seq2lab."
        )
    return checkpoint


class HeldCheckpoint(TorchCheckpointIO):
    """Trades checkpoints with Lightning in memory. Lightning itself would write by way of the system's
    temporary folder, from where the move to another file system is not atomic."""

    def __init__(self, earlier: dict[str, Any]) -> None:
        super().__init__()
        self.earlier = earlier
        self.content = b""

    def load_checkpoint(
        self, path: Any, map_location: Any = None, weights_only: Any = None
    ) -> dict[str, Any]:
        return self.earlier

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        self.content = buffer.getvalue()

    def write(self, path: Path) -> None:
        content, self.content = self.content, b""
        write_atomically(path, content)


class Checkpoints(lightning.Callback):
    """Saves after each validation, every few minutes, and when a signal asks the run to stop."""

    def __init__(
        self,
        path: Path,
        minutes: float,
        facts: dict[str, Any],
        io: HeldCheckpoint,
        meter: Meter,
        signals: Signals,
    ) -> None:
        self.path = path
        self.seconds = 60 * minutes
        self.facts = facts
        self.meter = meter
        self.signals = signals
        self.io = io
        self._saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: lightning.Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if not ends_step(trainer, batch_idx):
            return
        step, team = trainer.global_step, self.meter.team
        # The ranks hear a signal, and see the time, at different moments, but must act as one.
        heard, overdue = zip(
            *team.gather((self.signals.heard, time.monotonic() - self._saved_at >= self.seconds)), strict=True
        )
        if any(heard) or any(overdue) or self.meter.schedule.validates_at(step):
            with self.meter.paused(step):
                if not all(parameter.isfinite().all() for parameter in module.parameters()):
                    raise Diverged(step)
                trainer.save_checkpoint(self.path)
                team.lead(lambda: self.io.write(self.path))
            self._saved_at = time.monotonic()
        if any(heard):
            raise Stopped(max(heard))

    def on_save_checkpoint(self, trainer: lightning.Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["seq2lab"] = {"format": FORMAT, **self.facts}
        # Batches are counted anew after a resume, so steps end in the right place under any accumulation.
        progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        for span in ("total", "current"):
            progress[span] = dict.fromkeys(progress[span], 0)
