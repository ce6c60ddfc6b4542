"""Short strings as sequences of symbols: letters, phonemes with spaces between them, and tags."""

import re
from collections import Counter
from collections.abc import Sequence

from seq2lab.data.lines import clean

TAG = re.compile(r"⟨[^⟨⟩ ]+⟩")  # as a tokenizer and an attention map show it
_BETWEEN_TAGS = re.compile(r"[;,|+\s⟨⟩]+")
_LONGEST_MEAN, _MOST_UNIQUE = 3, 0.2


def with_tags(string: str, tags: str) -> str:
    """A source as users type it, `lemma TAB N;ACC;PL`. Its tags survive cleaning as the last word."""
    return f"{string}\t{';'.join(filter(None, _BETWEEN_TAGS.split(clean(tags)))) or ';'}"


def tags_first(source: str) -> str:
    """What `with_tags` gave, cleaned or not, as the tokenizer reads it: ⟨N⟩⟨ACC⟩⟨PL⟩lemma."""
    string, _, tags = clean(source).rpartition(" ")
    return "".join(f"⟨{tag}⟩" for tag in tags.split(";") if tag) + string if string else ""


def is_spaced(texts: Sequence[str]) -> bool:
    """Whether spaces separate the symbols, as in `K AH Z`, and not words, as in `hat gemacht`.

    Symbols are short, and the same few come again and again.
    """
    counts = Counter(symbol for text in texts for symbol in TAG.sub("", text).split())
    total = counts.total()
    characters = sum(len(symbol) * count for symbol, count in counts.items())
    unique = sum(count == 1 for count in counts.values())
    return total >= 2 * len(texts) and characters <= _LONGEST_MEAN * total and unique <= _MOST_UNIQUE * total
