"""Dividing a corpus into training, validation and test pairs, in one pass and in little memory.

Each source sentence gets a rank, a seeded hash of its words. The sentences of lowest rank are held out:
a random sample which the order of the file cannot sway, and in which a sentence's copies share one fate.
"""

import hashlib
import heapq
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray
from tqdm import tqdm

from seq2lab.data.corpora import Corpus, Files
from seq2lab.data.filters import drop_reason
from seq2lab.data.lines import MAX_SENTENCE_CHARS, clean
from seq2lab.data.pairs import Pair
from seq2lab.errors import UserError

MOST_HELD_OUT = 1000
_HELD_OUT_SHARE = 0.05
_NOT_WORDS = regex.compile(r"[\p{P}\p{Z}\p{Cf}]+")
LEAK = "whose source is in the validation or test set"


@dataclass(frozen=True)
class Splits:
    valid: list[Pair]
    test: list[Pair]
    held_out: list[str]  # which of "test" and "valid" were taken from the training data
    dropped: dict[str, int]  # training pairs, by reason
    overlap: int  # training pairs that stay although their source is in `valid` or `test`
    train_size: int
    spool: Path  # a line for each pair read as training data, "source\ttarget"
    in_training: NDArray[np.bool_]  # for each line of the spool

    def train(self) -> Iterator[tuple[str, str]]:
        """The cleaned training pairs, in the order of their files."""
        with self.spool.open(encoding="utf-8", newline="\n") as lines:
            for line, wanted in zip(lines, self.in_training, strict=True):
                if wanted:
                    source, target = line[:-1].split("\t")
                    yield source, target


def split(corpus: Corpus, spool: Path) -> Splits:
    """Read the corpus, leaving its training pairs in the file `spool`."""
    parts = corpus.read()
    if corpus.autoencode:
        parts = {name: (Pair(p.source, p.source, p.line) for p in pairs) for name, pairs in parts.items()}
    sets: dict[str, list[Pair]] = {
        name: _given_set(corpus, name, parts[name]) for name in ("test", "valid") if name in parts
    }
    given = {rank(clean(pair.source), corpus.split_seed) for pairs in sets.values() for pair in pairs}
    held_out = [name for name in ("test", "valid") if name not in sets]
    size = corpus.held_out_size if isinstance(corpus, Files) else None
    lottery = _Lottery(len(held_out) * (size or MOST_HELD_OUT), excluded=given)
    ranks, reasons, names = _scan(corpus, parts["train"], lottery, spool)

    usable = reasons == 0
    if not usable.any():
        raise UserError(
            f"No pair is left to train on ({describe_dropped(_count(reasons, names))}). "
            "Check the corpus, or raise data.max_length or data.max_ratio."
        )

    taken = np.zeros(len(ranks), dtype=bool)
    if held_out:
        size = _held_out_size(size, len(np.setdiff1d(ranks[usable], _array(given))), held_out)
        winners = iter(lottery.winners())
        for name in held_out:
            places, pairs = zip(*islice(winners, size), strict=True)
            sets[name] = [_on_one_line(pair) for pair in pairs]
            taken[list(places)] = True

    in_training = usable & ~taken
    leaks = in_training & np.isin(ranks, np.append(_array(given), ranks[taken]))
    dropped = _count(reasons[~taken], names)
    if not corpus.fixed_split and drops_leaks(leaks, in_training):
        dropped[LEAK] = int(leaks.sum())
        in_training &= ~leaks
    return Splits(
        valid=sets["valid"],
        test=sets["test"],
        held_out=held_out,
        dropped=dropped,
        overlap=int((in_training & leaks).sum()),
        train_size=int(in_training.sum()),
        spool=spool,
        in_training=in_training,
    )


def drops_leaks(leaks: NDArray[np.bool_], usable: NDArray[np.bool_]) -> bool:
    """Where every usable pair leaks, the user is testing on the training data on purpose."""
    return bool(0 < leaks.sum() < usable.sum())


def rank(text: str, seed: int) -> int:
    """64 random bits, the same for cleaned texts that differ only in case, punctuation or spacing."""
    words = _NOT_WORDS.sub("", text).casefold() or text
    return int.from_bytes(hashlib.blake2b(f"{seed} {words}".encode(), digest_size=8).digest(), "big")


class _Lottery:
    """Keeps one pair for each of the `size` lowest ranks that it is offered."""

    def __init__(self, size: int, excluded: set[int]) -> None:
        self._size = size
        self._excluded = excluded
        self._heap: list[int] = []  # negated ranks, so the highest is on top
        self._entries: dict[int, tuple[int, int, Pair]] = {}

    def offer(self, source_rank: int, place: int, pair: Pair) -> None:
        full = len(self._heap) == self._size
        if not self._size or (full and source_rank > -self._heap[0]) or source_rank in self._excluded:
            return
        # Among the translations of one source, chance chooses: the first is the shortest in a sorted file.
        entry = (rank(clean(pair.target), source_rank), place, pair)
        if source_rank in self._entries:
            entry = min(entry, self._entries[source_rank])
        elif full:
            del self._entries[-heapq.heapreplace(self._heap, -source_rank)]
        else:
            heapq.heappush(self._heap, -source_rank)
        self._entries[source_rank] = entry

    def winners(self) -> list[tuple[int, Pair]]:
        """Each pair with its place in the training data, lowest rank first."""
        return [self._entries[source_rank][1:] for source_rank in sorted(self._entries)]


def _scan(
    corpus: Corpus, pairs: Iterable[Pair], lottery: _Lottery, spool: Path
) -> tuple[NDArray[np.uint64], NDArray[np.uint8], list[str]]:
    """For each pair, its rank and the number of the reason to drop it (0 for none); and the reasons."""
    ranks, reasons = array("Q"), array("B")
    numbers = {"": 0}
    progress = tqdm(pairs, desc="Reading", unit=" pairs", delay=2, leave=False, disable=None)
    with spool.open("w", encoding="utf-8", newline="\n") as file, progress:
        for place, pair in enumerate(progress):
            source, target = clean(pair.source), clean(pair.target)
            reason = drop_reason(source, target, corpus.max_length, corpus.max_ratio) or ""
            ranks.append(rank(source, corpus.split_seed))
            reasons.append(numbers.setdefault(reason, len(numbers)))
            file.write("\n" if reason else f"{source}\t{target}\n")
            # Pairs too long to train on take part too, or the held-out sets would be easier than real text.
            if source and target and max(len(pair.source), len(source)) <= MAX_SENTENCE_CHARS:
                lottery.offer(ranks[-1], place, pair)
    return np.array(ranks, dtype=np.uint64), np.array(reasons, dtype=np.uint8), list(numbers)


def _given_set(corpus: Corpus, name: str, pairs: Iterable[Pair]) -> list[Pair]:
    kept = []
    for pair in pairs:
        if len(pair.source) > MAX_SENTENCE_CHARS:
            raise UserError(
                f"{corpus.files()[name][0]}, line {pair.line}: the sentence is longer than the limit "
                f"of {MAX_SENTENCE_CHARS:,} characters. Split it or remove it."
            )
        kept.append(_on_one_line(pair))
    if not any(clean(pair.source) and clean(pair.target) for pair in kept):
        raise UserError(f"{corpus.files()[name][0]} has no pair with text on both sides. Check data.{name}.")
    return kept


def _on_one_line(pair: Pair) -> Pair:
    """A cell of a table may hold a line break, which would shift the lines of test.src and test.ref."""
    return Pair(" ".join(pair.source.splitlines()), " ".join(pair.target.splitlines()), pair.line)


def _held_out_size(asked: int | None, sources: int, held_out: list[str]) -> int:
    size = asked or min(max(1, int(sources * _HELD_OUT_SHARE)), MOST_HELD_OUT)
    if sources <= size * len(held_out):
        settings = " and ".join(f"data.{name}" for name in sorted(held_out, reverse=True))
        remedy = "Lower data.held_out_size" if size > 1 else "Add more pairs"
        raise UserError(
            f"The training data has {sources:,} usable source sentences of its own, too few to hold out "
            f"{size * len(held_out):,} and train on the rest. {remedy}, or give {settings}."
        )
    return size


def _count(reasons: NDArray[np.uint8], names: list[str]) -> dict[str, int]:
    counts = Counter(reasons[reasons > 0].tolist())
    return {names[number]: count for number, count in counts.most_common()}


def _array(ranks: set[int]) -> NDArray[np.uint64]:
    return np.fromiter(ranks, dtype=np.uint64)


def describe_dropped(dropped: dict[str, int]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    return f"{sum(dropped.values()):,} dropped: {reasons}"
