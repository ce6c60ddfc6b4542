"""Where a run's figures go: Lightning loggers for metrics.csv, W&B and TensorBoard, and W&B's dashboard."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

# Gives a run's finished optimizer steps, epochs and seconds of training, as `step`, `epoch` and
# `train_seconds`. Our loggers label each row with these; Lightning's own step is one lower.
Position = Callable[[], dict[str, float]]


class SampleTable(NamedTuple):
    """Rows of a source, its references and the model's output. A picture is the path of a small PNG file."""

    columns: tuple[str, str, str]
    rows: Sequence[tuple[str | Path, str, str]]
