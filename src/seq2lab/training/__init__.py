"""Training: the only package that imports Lightning, Hydra and W&B."""
