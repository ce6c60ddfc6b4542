"""Moved."""

from seq2lab.data.datasets.phrasebook import Example as Example
from seq2lab.data.datasets.phrasebook import generate as generate
