"""The corpora that come with seq2lab, or that it knows how to fetch and read."""

from seq2lab.data.datasets.catalogue import PICTURE_CORPORA, TEXT_CORPORA, Multi30k, Phrasebook  # noqa: F401
