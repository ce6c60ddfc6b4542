"""Moved."""

from seq2lab.data.datasets.shapes import COLOURS as COLOURS
from seq2lab.data.datasets.shapes import SHAPES as SHAPES
from seq2lab.data.datasets.shapes import scenes as scenes
from seq2lab.data.datasets.shapes import write_scenes as write_scenes
