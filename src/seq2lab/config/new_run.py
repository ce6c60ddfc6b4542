"""Moved."""

from seq2lab.config.files import with_defaults

__all__ = ["with_defaults"]
