"""`seq2lab doctor`."""

from seq2lab.doctor.report import examine

__all__ = ["examine"]
