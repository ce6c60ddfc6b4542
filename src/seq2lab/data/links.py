"""The words of a sentence with their tokens, and links between words in files of the Pharaoh format."""

import logging
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

import regex

from seq2lab.data.languages import UNSPACED
from seq2lab.data.lines import clean, printable
from seq2lab.data.tokenizer import SourceEncoding, Tokenizer
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

Link = tuple[int, int]  # a source word and a target word, counted from 0
Size = tuple[int, int]  # the words of a source and of its target

_WORD = regex.compile(r"\S+")
_WORD_OR_CHARACTER = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")
_LINK = regex.compile(r"(\d{1,6})([-pP?])(\d{1,6})")


class Side(NamedTuple):
    """One sentence of a pair, in tokens and in words."""

    tokens: list[int]
    words: list[str]
    owners: list[list[int]]  # for each token, the words that it is part of; none in a model's own prefix


def split_words(text: str, by_character: bool = False) -> list[str]:
    """The words that links count. Any space divides words, a no-break space too, as in `str.split`."""
    return (_WORD_OR_CHARACTER if by_character else _WORD).findall(clean(text))


def read_side(
    text: str, tokenizer: Tokenizer, by_character: bool = False, max_tokens: int | None = None
) -> Side:
    """Of a document, the model reads only the first `max_tokens`. The words after them are left out."""
    encoding, read = SourceEncoding(max_tokens), tokenizer.normalise(text)
    [tokens] = encoding.rows(tokenizer, [read])
    words, lead = split_words(tokenizer.untag(text)[1], by_character), tokenizer.lead_of(tokens)
    labels = encoding.spell(tokenizer, read, tokens)[lead : len(tokens) - tokenizer.tail]
    owners = owners_of(labels, (tokenizer.in_form(tokenizer.normalise(word)) for word in words))
    if tokens:
        owners = [[]] * lead + owners + [[]] * tokenizer.tail
    last = max(chain(*owners), default=-1)
    return Side(tokens, words[: last + 1] if max_tokens else words, owners)


def owners_of(labels: Sequence[str], words: Iterable[str]) -> list[list[int]]:
    """For each token, the words that it is part of. Its `labels` spell the `words`, or their start."""
    letters_of = (index for index, word in enumerate(words) for _ in word)
    word_of_letter = list(islice(letters_of, sum(map(len, labels))))
    owners: list[list[int]] = []
    done = 0
    for label in labels:
        letters = len("".join(label.split()))
        if label or not owners:
            # A token that is only a space belongs to the next word.
            owners.append(sorted(set(word_of_letter[done : done + max(letters, 1)])))
        else:  # a further byte of the same character
            owners.append(owners[-1])
        done += letters
    return owners


class Links(NamedTuple):
    """The links of one sentence pair."""

    sure: frozenset[Link]
    possible: frozenset[Link]  # the sure ones too


def format_links(links: Iterable[Link]) -> str:
    return " ".join(f"{source}-{target}" for source, target in links)


def parse_links(
    lines: Sequence[str], *, name: str, base: int | None, option: str, sizes: Sequence[Size] | None
) -> list[Links]:
    """The links on each line of the file `name`, counted from 0.

    `base` is the number of the file's first word, as given with `option`. Without it the file must show
    its base, since links that are all one word off still give a plausible score.
    """
    parsed = [parse_line(line, f"{name}, line {number}") for number, line in enumerate(lines, 1)]
    if base is None:
        base = _evident_base(parsed, sizes, name, option)
    for row, links in enumerate(parsed):
        where = f"{name}, line {row + 1}"
        for i, j in sorted(links.possible):
            if min(i, j) < base:
                raise UserError(
                    f"{where} has an index 0, but {option} is 1. "
                    f"Give {option} 0 or, if 0 stands for no word, remove such links."
                )
            if sizes and (i - base >= sizes[row][0] or j - base >= sizes[row][1]):
                raise UserError(
                    f"{where} links words {i} and {j}, counted from {base}, but the source has "
                    f"{sizes[row][0]} words and the target {sizes[row][1]}. Check {option}, that the "
                    "source's word comes first, and that spaces divide the texts into the same words."
                )
    return [Links(*(frozenset((i - base, j - base) for i, j in kind) for kind in links)) for links in parsed]


def parse_line(line: str, where: str) -> Links:
    """The links as they are written. `where` names the line in a message."""
    sure, possible = set(), set()
    for field in clean(line).split():
        if not (match := _LINK.fullmatch(field)):
            raise UserError(
                f"{where} has '{printable(field[:30])}', which is no link. "
                "Write links as 1-2 (sure) or 1p2 (possible), with spaces between them."
            )
        link = int(match[1]), int(match[3])
        possible.add(link)
        if match[2] == "-":
            sure.add(link)
    return Links(frozenset(sure), frozenset(possible))


def _evident_base(parsed: Sequence[Links], sizes: Sequence[Size] | None, name: str, option: str) -> int:
    """An index 0 shows that words are counted from 0, and one equal to the length that they are from 1."""
    links = [(row, link) for row, line in enumerate(parsed) for link in line.possible]
    if not links:
        return 0
    for row, link in links:
        if 0 in link:
            log.info("%s counts words from 0: line %d has an index 0.", name, row + 1)
            return 0
    for row, (i, j) in links:
        if sizes and (i == sizes[row][0] or j == sizes[row][1]):
            log.info("%s counts words from 1: line %d has an index equal to the length.", name, row + 1)
            return 1
    raise UserError(
        f"{name} has no index 0, so it may count words from 1. Say so with {option} 1, or give {option} 0."
    )
