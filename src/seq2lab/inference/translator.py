"""Text in, translations out: for validation, the commands and the Python API alike."""

from seq2lab.inference.maps import Mapper
from seq2lab.inference.scoring import PairScorer, Scored
from seq2lab.inference.searching import Searcher, Translation

__all__ = ["Scored", "Translation", "Translator"]


class Translator(Searcher, PairScorer, Mapper):
    """Searches, scores and maps with a model. `seq2lab.Translator` adds what a notebook shows."""
