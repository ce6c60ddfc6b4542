"""Comparing runs: pooling seeds, and saying which differences are more than chance."""

from seq2lab.analysis.comparison.record import compare

__all__ = ["compare"]
