"""When a held-out pair counts as seen in training. Pairs are compared by 64-bit hashes of their sides.

Two pairs overlap if either side of one is either side of the other, apart from case, punctuation and spacing.
There are two exceptions. Words overlap only if they are equal. And a target that is shared by nature, as a
label or a homophone's sound is, gives nothing away, so it does not count.
"""

import hashlib
import unicodedata
from array import array
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from seq2lab.data.kinds import Task
from seq2lab.data.languages import length
from seq2lab.data.lines import clean
from seq2lab.data.pairs import Pair

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
OverlapBy = Literal["both_sides", "source"]

# Why a training pair is dropped, by the side of it that overlaps.
LEAKS = tuple(f"whose {side} is in the validation or test set" for side in ("source", "target"))
NO_HASHES: Hashes = np.zeros(0, dtype=np.uint64)

_NOT_WORDS = regex.compile(r"[\p{P}\p{Z}\p{Cf}`´ʼ｀]+")  # the last four are typed for an apostrophe
_NOT_WORDS_BY_SOURCE = regex.compile(r"[\p{P}\p{Z}\p{Cf}]+")
_SPELT_OUT = regex.compile(r"\S(?: \S)+")
_WORD_SHARE = 0.8  # a side with this share of single words is a list of words
_SOURCES_PER_LABEL = 10  # on average, in a corpus whose targets are all labels
_LABEL_SOURCES, _LABEL_SHARE = 50, 0.01  # of the sources, for one label among sentences, such as "no answer"


def rank(text: str, seed: int, by: OverlapBy = "both_sides") -> int:
    """64 random bits, the same for cleaned texts that differ only in case, punctuation or spacing.

    Except under the older rule `by` source, full-width letters and digits equal ordinary ones.
    """
    if by == "source":
        words = _NOT_WORDS_BY_SOURCE.sub("", text)
    else:
        words = unicodedata.normalize("NFKC", _NOT_WORDS.sub("", text))
    return _hash(f"{seed} {words.casefold() or text}")


def set_digest(sources: Iterable[str]) -> str:
    """Recognises a held-out set by its sources, in any order."""
    return f"{_hash(repr(sorted(set(map(clean, sources))))):016x}"


def exact_hash(text: str) -> int:
    """Of a cleaned text. A blank one has 0."""
    return _hash(f"={text}") if text else 0


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big")


def _is_word(text: str) -> bool:
    """One word, perhaps spelt with spaces between its letters. "Go!" is a sentence."""
    if " " in text and not _SPELT_OUT.fullmatch(text):
        return False
    return length(text.replace(" ", "")) == 1 and not text.endswith((".", "!", "?"))


class Fingerprints:
    """What is kept of each of N pairs to find overlap. Arrays are [N,2], for the source and the target."""

    def __init__(self, pairs: Iterable[Pair] = ()) -> None:
        self._loose, self._exact, self._words = array("Q"), array("Q"), array("B")
        for pair in pairs:
            self.add(clean(pair.source), clean(pair.target))

    def add(self, source: str, target: str) -> None:
        """A cleaned pair. A blank side has the hash 0."""
        for text in (source, target):
            self._loose.append(rank(text, 0) if text else 0)
            self._exact.append(exact_hash(text))
            self._words.append(_is_word(text))

    def hashes(self, exact: bool) -> Hashes:
        return np.frombuffer(self._exact if exact else self._loose, dtype=np.uint64).reshape(-1, 2)

    def are_words(self) -> Mask:
        return np.frombuffer(self._words, dtype=np.bool_).reshape(-1, 2)


class Rule(NamedTuple):
    """What counts as overlap in one corpus."""

    words: bool = False  # the sources are words, so only equal texts overlap
    shared_targets: bool = False  # no target counts
    labels: Hashes = NO_HASHES  # single targets that do not count

    @classmethod
    def suited_to(cls, train: Fingerprints, usable: Mask, task: Task) -> "Rule":
        # Two words may sound alike, and two pictures have one caption.
        if task.has_symbols or not task.reads_text:
            return cls(words=True, shared_targets=True)
        if not usable.any():
            return cls()
        source_words, target_words = train.are_words()[usable].mean(0) >= _WORD_SHARE
        if source_words or target_words:
            return cls(words=bool(source_words), shared_targets=True)
        hashes = train.hashes(exact=False)[usable]
        distinct = hashes[np.unique(hashes[:, 0] * 3 + hashes[:, 1], return_index=True)[1]]
        targets, sources_of_each = np.unique(distinct[:, 1], return_counts=True)
        sources = len(unique(distinct[:, 0]))
        if sources >= len(targets) * min(len(targets), _SOURCES_PER_LABEL) and sources > len(targets):
            return cls(shared_targets=True)
        return cls(labels=targets[sources_of_each >= max(_LABEL_SOURCES, _LABEL_SHARE * sources)])

    def keys(self, pairs: Fingerprints) -> Hashes:
        """[N,2]. Two pairs overlap if they have a key in common, other than 0."""
        source, target = pairs.hashes(self.words).T
        # A target that does not count still overlaps with the same pair reversed, which has the same sum.
        return np.stack([source, np.where(self._counts(target), target, source + target)], axis=1)

    def seen(self, pairs: Fingerprints, trained_on: Hashes) -> Mask:
        """Which pairs [N] have a side that counts among the hashes of another corpus, whatever its rule."""
        exact, loose = (overlaps(pairs.hashes(exact), trained_on) for exact in (True, False))
        source, target = (exact | loose).T
        return source | (target & self._counts(pairs.hashes(self.words)[:, 1]))

    def describe(self) -> str | None:
        """The exception that holds, if any."""
        if self.words:
            return "The sources are words, so only equal ones overlap, and the splits may share a target."
        if self.shared_targets:
            return "The targets are labels or single words, so the splits may share them."
        if len(self.labels):
            return f"Targets so common that they are labels, which the splits may share: {len(self.labels)}"
        return None

    def _counts(self, targets: Hashes) -> Mask:
        return ~np.isin(targets, self.labels) & (not self.shared_targets)


def unique(hashes: Hashes) -> Hashes:
    """As np.unique, whose hash table takes several times the array's memory and leaves it to the process."""
    ordered = np.sort(hashes, axis=None)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])


def overlaps(keys: Hashes, others: Hashes) -> Mask:
    """Which of the `keys` [N,2] are among the `others`, of any shape."""
    known = unique(np.append(others, np.uint64(0)))
    # A binary search needs far less memory than np.isin, which sorts a copy of the whole corpus.
    return (known[np.searchsorted(known, keys, side="right") - 1] == keys) & (keys != 0)


def either_side(sides: Mask) -> Mask:
    """[N,2] to [N]."""
    return sides[:, 0] | sides[:, 1]


def leaks_by_reason(leaks: Mask, among: Mask) -> dict[str, Mask]:
    """From the sides that overlap [N,2] to the pairs [N] of each reason that occurs. None counts twice."""
    masks = among & leaks[:, 0], among & leaks[:, 1] & ~leaks[:, 0]
    return {reason: mask for reason, mask in zip(LEAKS, masks, strict=True) if mask.any()}


def is_on_purpose(leaks: Mask, usable: Mask) -> bool:
    """Where every usable pair leaks, the user is testing on the training data on purpose."""
    return bool(either_side(leaks[usable]).all())
