"""The characters of a corpus that a pretrained tokenizer drops, changes or reads as its unknown token."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from seq2lab.data.lines import clean
from seq2lab.data.tokenizer import Tokenizer
from seq2lab.errors import UserError

# Of a side's characters. Punctuation does not count, since most tokenizers turn Chinese commas into ASCII.
MOST_LOST = 0.03
SHOWN = 12  # characters


def count_unspelt(tokenizers: Sequence[Tokenizer | None], pairs: Iterable[Sequence[Any]]) -> dict[str, Any]:
    """For each side that loses something: the commonest of those characters, and in how many lines."""

    @cache
    def is_lost(side: int, character: str) -> bool:
        tokenizer = tokenizers[side]
        assert tokenizer
        is_visible = character.isprintable() and character != " "
        return is_visible and character not in tokenizer.decode(tokenizer.encode([character]))[0]

    lost, lines, sizes = (Counter[str](), Counter[str]()), [0, 0], [0, 0]
    for pair in pairs:
        for side, text in enumerate(map(clean, pair[:2])):
            found = {each: text.count(each) for each in sorted(set(text)) if is_lost(side, each)}
            lost[side].update(found)
            lines[side] += bool(found)
            sizes[side] += len(text)
    unspelt = {}
    for name, own, count, size in zip(("sources", "targets"), lost, lines, sizes, strict=True):
        if characters := " ".join(each for each, _ in own.most_common(SHOWN)):
            unspelt[name] = {"characters": characters, "lines": count}
        share = sum(own[each] for each in own if unicodedata.category(each)[0] != "P") / size
        if share > MOST_LOST:
            raise UserError(
                f"The tokenizer of init_from cannot spell {share:.0%} of the characters in the {name}: "
                f"{characters}. Choose a model that knows them, as ByT5 knows all, or train from scratch."
            )
    return unspelt


def describe_unspelt(unspelt: Mapping[str, Any]) -> Iterator[str]:
    for name, found in unspelt.items():
        lines, characters = found["lines"], found["characters"]
        yield f"The tokenizer loses or changes characters in {lines:,} of the corpus's {name}: {characters}"
