"""A synthetic English to French corpus with known word links, made by a small grammar.

Each English sentence has exactly one translation, so a perfect score is possible. To that end all is in
the present tense, "you" is always "tu", and "I", "you", "we" and "they" are masculine.
"""

from seq2lab.data.phrasebook.corpus import generate
from seq2lab.data.phrasebook.phrase import Example

__all__ = ["Example", "generate"]
