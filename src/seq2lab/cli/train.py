"""`seq2lab train` is the Hydra app, which has its own --help."""

from seq2lab.training.app import run

__all__ = ["run"]
