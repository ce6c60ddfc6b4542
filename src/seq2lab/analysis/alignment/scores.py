"""Files of word links in the Pharaoh format, and the alignment error rate (Och and Ney 2003)."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from seq2lab.data.lines import clean, printable
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

Link = tuple[int, int]  # a source word and a target word, counted from 0
Size = tuple[int, int]  # the words of a source and of its target

_LINK = re.compile(r"(\d{1,6})([-pP?])(\d{1,6})")


class Links(NamedTuple):
    """The links of one sentence pair."""

    sure: frozenset[Link]
    possible: frozenset[Link]  # the sure ones too


class AlignmentScores(NamedTuple):
    """Each from 0 to 1. `aer` is the alignment error rate."""

    precision: float
    recall: float
    aer: float


def format_links(links: Iterable[Link]) -> str:
    return " ".join(f"{source}-{target}" for source, target in links)


def score_links(found: Sequence[Collection[Link]], gold: Sequence[Links]) -> AlignmentScores:
    """Over the whole set. A possible link is right if it is found, and is not missed if it is not."""
    pairs = list(zip(found, gold, strict=True))
    proposed, needed = sum(map(len, found)), sum(len(links.sure) for links in gold)
    if not needed:
        raise UserError("The gold file has no sure link, so there is no recall. Write sure links as 1-2.")
    sure = sum(len(links.sure.intersection(ours)) for ours, links in pairs)
    possible = sum(len(links.possible.intersection(ours)) for ours, links in pairs)
    return AlignmentScores(
        precision=possible / max(proposed, 1),
        recall=sure / needed,
        aer=1 - (sure + possible) / (proposed + needed),
    )


def parse_links(
    lines: Sequence[str], *, name: str, base: int | None, option: str, sizes: Sequence[Size] | None
) -> list[Links]:
    """The links on each line of the file `name`, counted from 0.

    `base` is the number of the file's first word, as given with `option`. Without it the file must show
    its base, since links that are all one word off still give a plausible score.
    """
    parsed = [_parse_line(line, f"{name}, line {number}") for number, line in enumerate(lines, 1)]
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


def _parse_line(line: str, where: str) -> Links:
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
