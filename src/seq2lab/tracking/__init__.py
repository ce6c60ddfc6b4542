"""Where a run's figures go: Lightning loggers for metrics.csv, W&B and TensorBoard, and W&B's dashboard."""

from collections.abc import Callable

# Gives a run's finished optimizer steps, epochs and seconds of training, as `step`, `epoch` and
# `train_seconds`. Our loggers label each row with these; Lightning's own step is one lower.
Position = Callable[[], dict[str, float]]
