"""Where a run's figures go: always metrics.csv, and W&B if it is in use."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from seq2lab.analysis.lengths import bleu_by_length
from seq2lab.atomic import write_atomically
from seq2lab.metrics.corpus_scores import Metrics
from seq2lab.tracking.wandb_run import WandbRun

log = logging.getLogger(__name__)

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
    def __init__(self, path: Path, wandb: WandbRun | None) -> None:
        self.path = path
        self.wandb = wandb
        self.lines: list[str] = []
        self._behind = False  # the file lacks some of the lines

    def rewrite(self) -> None:
        """The file as a checkpoint's `lines` have it. A resumed run will write any later rows again."""
        write_atomically(self.path, "".join([",".join(COLUMNS) + "\n", *self.lines]))

    def log(
        self,
        step: int,
        metrics: Mapping[str, float],
        samples: Sequence[tuple[str, str, str]] = (),
        maps: Sequence[tuple[Path, str]] = (),
    ) -> None:
        row = {"step": str(step), **{name: f"{value:.6g}" for name, value in metrics.items()}}
        self.lines.append(",".join(row.get(column, "") for column in COLUMNS) + "\n")
        self._write_last_line()
        if self.wandb:
            self.wandb.log(step, metrics, samples, maps)

    def log_lengths(self, metrics: Metrics) -> None:
        """Test BLEU by source length, for W&B alone: other readers have the run's texts."""
        if not self.wandb:
            return
        texts = (self.path.with_name(f"test.{kind}").read_bytes().decode() for kind in ("src", "hyp", "ref"))
        sources, hypotheses, references = (text.split("\n")[:-1] for text in texts)
        buckets = bleu_by_length(sources, hypotheses, references, metrics)
        points = [((bucket["shortest"] + bucket["longest"]) / 2, bucket["bleu"]) for bucket in buckets]
        self.wandb.log_lengths(points)

    def _write_last_line(self) -> None:
        try:
            if self._behind:
                self.rewrite()
            else:
                with self.path.open("a", encoding="utf-8", newline="") as file:
                    file.write(self.lines[-1])
            self._behind = False
        except PermissionError:  # on Windows, a spreadsheet locks the file that it shows
            if not self._behind:
                log.warning("%s is locked. Close it; it catches up at the next row, or on resume.", self.path)
            self._behind = True
