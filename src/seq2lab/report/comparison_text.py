from seq2lab.report.comparison.text import as_terminal

__all__ = ["as_terminal"]
