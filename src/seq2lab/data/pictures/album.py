"""Moved."""

from seq2lab.data.pictures.index import ImageIndex

Album = ImageIndex
