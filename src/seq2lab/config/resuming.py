"""Moved."""

from seq2lab.config.job import resumed_job

__all__ = ["resumed_job"]
