"""Whether a model's mistakes come from the search or from the model."""

from seq2lab.analysis.diagnosis.record import diagnose

__all__ = ["diagnose"]
