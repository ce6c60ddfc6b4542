"""Where a run's figures go: Lightning loggers for metrics.csv, W&B and TensorBoard, and W&B's dashboard."""
