"""Moved."""

from seq2lab.data.missing_numbers import lost_in_translation as lost_in_translation
