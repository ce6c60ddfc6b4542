"""Where a run's figures go: always metrics.csv, and W&B if it is in use."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from seq2lab.atomic import write_atomically
from seq2lab.training.wandb_run import WandbRun

COLUMNS = (
    "step",
    "epoch",
    "train_seconds",
    "train/loss",
    "train/perplexity",
    "train/learning_rate",
    "train/gradient_norm",
    "train/tokens_per_second",
    "val/loss",
    "val/perplexity",
    "val/bleu",
    "val/chrf",
    "val/best_bleu",
)


class Record:
    def __init__(self, path: Path, first_step: int, wandb: WandbRun | None) -> None:
        """Rows after `first_step` are dropped: a resumed run is about to write them again."""
        self.path = path
        self.wandb = wandb
        written = path.read_text(encoding="utf-8") if path.exists() and first_step else ""
        # A crash may have left the last line unfinished.
        rows = csv.DictReader(io.StringIO(written[: written.rfind("\n") + 1]))
        kept = [_line(row) for row in rows if int(row["step"]) <= first_step]
        write_atomically(path, "".join([",".join(COLUMNS) + "\n", *kept]))

    def log(
        self,
        step: int,
        metrics: Mapping[str, float],
        samples: Sequence[tuple[str, str, str]] = (),
        maps: Sequence[tuple[Path, str]] = (),
    ) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            file.write(
                _line({"step": str(step), **{name: f"{value:.6g}" for name, value in metrics.items()}})
            )
        if self.wandb:
            self.wandb.log(step, metrics, samples, maps)


def _line(row: Mapping[str, str]) -> str:
    return ",".join(row.get(column, "") for column in COLUMNS) + "\n"
