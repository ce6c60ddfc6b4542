"""Short strings as sequences of symbols: letters, phonemes with spaces between them, and tags."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from seq2lab.data.lines import clean

TAG = re.compile(r"⟨[^⟨⟩ ]+⟩")  # as a tokenizer and an attention map show it
_BETWEEN_TAGS = re.compile(r"[;,|+\s⟨⟩]+")
_LONGEST_MEAN, _MOST_UNIQUE = 3, 0.2
_FEWEST_USES, _SHARE_OF_TEXTS = 3, 0.02  # of the median symbol, if symbols are as long as words


def with_tags(string: str, tags: str) -> str:
    """A source as users type it, `lemma TAB N;ACC;PL`. Its tags survive cleaning as the last word."""
    return f"{string}\t{';'.join(filter(None, _BETWEEN_TAGS.split(clean(tags)))) or ';'}"


def tagged(text: str, tags: Iterable[str]) -> str:
    """The text with these tags before it: ⟨fr⟩⟨bt⟩Hello."""
    return "".join(f"⟨{tag}⟩" for tag in tags) + text


def tags_first(source: str) -> str:
    """What `with_tags` gave, cleaned or not, as the tokenizer reads it: ⟨N⟩⟨ACC⟩⟨PL⟩lemma."""
    string, _, tags = clean(source).rpartition(" ")
    return tagged(string, filter(None, tags.split(";"))) if string else ""


def lemma_of(source: str) -> str:
    """A cleaned source without its tags."""
    return source.rpartition(" ")[0]


def is_spaced(texts: Sequence[str]) -> bool:
    """Whether spaces separate the symbols, as in `K AH Z` or `I_WALK I_JUMP`, and not words.

    The same few symbols come again and again. Among words, as in `hat gemacht`, only the auxiliaries do.
    """
    counts = _count_symbols(texts)
    if (total := counts.total()) < 2 * len(texts) or not counts:
        return False
    characters = sum(len(symbol) * count for symbol, count in counts.items())
    unique = sum(count == 1 for count in counts.values())
    if characters <= _LONGEST_MEAN * total:
        return unique <= _MOST_UNIQUE * total
    distinct = set(texts)
    return median(_count_symbols(distinct).values()) >= max(_FEWEST_USES, _SHARE_OF_TEXTS * len(distinct))


def _count_symbols(texts: Iterable[str]) -> Counter[str]:
    return Counter(symbol for text in texts for symbol in TAG.sub("", text).split())
