"""How well the tokenizer of an earlier model spells a corpus: what it loses, and how many tokens it needs."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

from seq2lab.data.corpora import Corpus
from seq2lab.data.lines import clean
from seq2lab.data.splits import Splits
from seq2lab.data.tokenizer import UNK, SourceEncoding, Tokenizer, Tokenizers
from seq2lab.data.vocabulary import LONGEST, learn_tokenizer
from seq2lab.errors import UserError

# Of a side's characters. Punctuation does not count, since most tokenizers turn Chinese commas into ASCII.
MOST_LOST = 0.03
SHOWN = 12  # characters
SAMPLED_PAIRS, FEWEST_PAIRS = 2000, 20
MOST_TOKENS = 1.2  # times as many as a small vocabulary of the corpus's own needs
UNKNOWN_COST = 4  # tokens


def describe_poor_spelling(corpus: Corpus, splits: Splits, tokenizers: Tokenizers) -> Iterator[str]:
    """Each is held against one that is learnt from half of a sample, on the other half."""
    sample = list(islice(splits.train(), 0, None, 1 + splits.train_size // SAMPLED_PAIRS))
    encodings = SourceEncoding(tags=corpus.has_tags), SourceEncoding()
    for side, name in enumerate(("sources", "targets")) if len(sample) >= FEWEST_PAIRS else ():
        if not (given := tokenizers[side]) or given.kind == "pretrained":
            continue
        texts = [encodings[side].text(pair[side])[:LONGEST] for pair in sample]
        own = learn_tokenizer(texts[::2], given.kind, None, len(sample))
        rows = (each.encode(texts[1::2]) for each in (given, own))
        needed, enough = (
            sum(len(row) + (UNKNOWN_COST - 1) * row.count(UNK) for row in each) for each in rows
        )
        if needed > MOST_TOKENS * enough:
            yield (
                f"The vocabulary of init_from spells these {name} badly, in {needed / enough:.1f} times the "
                "tokens that one of their own would take. init_vocabulary=new learns one."
            )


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
