"""Moved."""

from seq2lab.data.datasets.multi30k import PREFIXES as PREFIXES
from seq2lab.data.datasets.multi30k import SHA256 as SHA256
from seq2lab.data.datasets.multi30k import are_published as are_published
