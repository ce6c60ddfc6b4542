"""Moved."""

from seq2lab.data.tokenizer import SourceEncoding as SourceEncoding

Reading = SourceEncoding
