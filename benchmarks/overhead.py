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
    from seq2lab.tracking import wandb_run
    from seq2lab.training import checkpoints, record, run, validation

    seconds: dict[str, float] = {}
    for owner, name, chore in (
        (run, "fit", LOOP),
        (wandb_run.WandbRun, "__init__", ONCE),
        (wandb_run.WandbRun, "finish", ONCE),
        (record.Record, "log", "metrics"),
        (validation.Validation, "_draw_maps", "attention maps"),
        (checkpoints.Checkpoints, "on_train_batch_end", "checkpoints"),
        (validation.Validation, "_snapshot", "snapshots and the best model"),
        (validation, "save_model", "snapshots and the best model"),
    ):
        clock(owner, name, seconds, chore)
    main(["train", *overrides])
    report.write_text(json.dumps(seconds, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].endswith(".json"):
        sys.exit(__doc__)
    train(Path(sys.argv[1]), sys.argv[2:])
