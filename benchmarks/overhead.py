"""Train as train.py does, and write the seconds spent on logging and checkpoints to a JSON file.

example:
  python benchmarks/overhead.py seconds.json experiment=reference trainer.max_epochs=1
"""

import functools
import json
import sys
import time
from pathlib import Path
from typing import Any

LOOP = "the training loop, validation and its chores included"
ONCE = "starting and finishing W&B"


def clock(owner: object, name: str, seconds: dict[str, float], chore: str) -> None:
    """Add the time of every call of `owner`'s function `name` to `seconds[chore]`."""
    function = getattr(owner, name)
    seconds[chore] = 0.0

    @functools.wraps(function)
    def clocked(*arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        try:
            return function(*arguments, **keywords)
        finally:
            seconds[chore] += time.perf_counter() - start

    setattr(owner, name, clocked)


def train(report: Path, overrides: list[str]) -> None:
    # Imported here, so that speed.py can read the names above without loading torch.
    from seq2lab.cli.main import main
    from seq2lab.tracking import loggers, wandb_run
    from seq2lab.training import train as training
    from seq2lab.training.callbacks import last_checkpoint, samples, saving

    seconds: dict[str, float] = {}
    for owner, name, chore in (
        (training, "fit", LOOP),
        (wandb_run.WandbRun, "__post_init__", ONCE),
        (wandb_run.WandbRun, "finish", ONCE),
        (loggers.MetricsFile, "log_metrics", "metrics"),
        (loggers.WandbLogger, "log_metrics", "metrics"),
        (samples.Samples, "on_validation_epoch_end", "attention maps"),
        (last_checkpoint.LastCheckpoint, "_save_if", "checkpoints"),
        (saving.Snapshots, "on_validation_epoch_end", "snapshots and the best model"),
        (saving.BestModel, "on_validation_epoch_end", "snapshots and the best model"),
    ):
        clock(owner, name, seconds, chore)
    main(["train", *overrides])
    report.write_text(json.dumps(seconds, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].endswith(".json"):
        sys.exit(__doc__)
    train(Path(sys.argv[1]), sys.argv[2:])
