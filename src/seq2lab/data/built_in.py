"""Moved."""

from seq2lab.data.datasets import TEXT_CORPORA as TEXT_CORPORA
from seq2lab.data.datasets import Multi30k as Multi30k
from seq2lab.data.datasets import Phrasebook as Phrasebook
