"""Moved."""

from seq2lab.data.corpora import Files
from seq2lab.data.datasets import PICTURE_CORPORA as PICTURE_CORPORA

CaptionFiles = Files
