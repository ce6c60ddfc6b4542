"""W&B as a Lightning logger. Lightning's own WandbLogger could hang or end a run, and sends everything."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger

from seq2lab.tracking import Position, SampleTable
from seq2lab.tracking.wandb_run import WandbRun


class WandbLogger(Logger):
    """Hands figures, samples and maps to a `WandbRun`, which its owner finishes after the test."""

    name, version = "wandb", ""

    def __init__(self, run: WandbRun, position: Position) -> None:
        super().__init__()
        self.run, self.position = run, position

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """The run was opened with its config."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {**metrics, **self.position()}
        if "val/loss" in row:  # the dashboard shows this for every run, beside the validation curves
            row.setdefault("val/share_of_set", 1.0)
        self.run.log(int(row.pop("step")), row)

    def log_samples(self, samples: SampleTable, maps: Sequence[tuple[Path, str]]) -> None:
        self.run.log_samples(int(self.position()["step"]), samples, maps)
