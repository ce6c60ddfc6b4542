"""Dividing a corpus into training, validation and test pairs, with a few numbers in memory for each pair.

Each source sentence gets a rank, a seeded hash of its words. The sentences of lowest rank are held out:
a random sample which the order of the file cannot sway. Training then loses the pairs that overlap with them.
Holding out whole groups of linked pairs instead would favour large groups, and one can span most of a corpus.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from seq2lab.data.corpora import Corpus, Files
from seq2lab.data.filters import BLANK, MARKUP, Filters
from seq2lab.data.lines import MAX_SENTENCE_CHARS, clean
from seq2lab.data.overlap import (
    NO_HASHES,
    Fingerprints,
    Hashes,
    Mask,
    Rule,
    either_side,
    is_on_purpose,
    leaks_by_reason,
    overlaps,
    rank,
)
from seq2lab.data.pairs import Pair
from seq2lab.errors import UserError

MOST_HELD_OUT = 1000
_HELD_OUT_SHARE = 0.05
_CANDIDATES = 5  # for each pair to draw, since validation passes over those that overlap with the test set


@dataclass(frozen=True)
class Splits:
    """A corpus divided. The training pairs are on disk, and the others in memory."""

    sets: dict[str, list[Pair]]  # "valid", "test", and any further test sets, from "test-2" on
    held_out: list[str]  # which of "test" and "valid" were taken from the training data
    dropped: dict[str, int]  # training pairs, by reason
    overlap: dict[str, int]  # training pairs that stay although they overlap with a given set, by reason
    rule: Rule
    trained_on: Hashes  # of both sides of the training pairs
    seen_earlier: dict[str, int]  # for each set, the pairs that overlap with an earlier model's training
    spool: Path  # a line for each pair read as training data, "source\ttarget"
    in_training: Mask  # for each line of the spool

    @property
    def valid(self) -> list[Pair]:
        return self.sets["valid"]

    @property
    def test(self) -> list[Pair]:
        return self.sets["test"]

    @property
    def train_size(self) -> int:
        return int(self.in_training.sum())

    def train(self) -> Iterator[tuple[str, str]]:
        """The cleaned training pairs, in the order of their files."""
        with self.spool.open(encoding="utf-8", newline="\n") as lines:
            for line, wanted in zip(lines, self.in_training, strict=True):
                if wanted:
                    source, target = line[:-1].split("\t")
                    yield source, target


@dataclass(frozen=True)
class _Scan:
    """What one pass over the training data keeps of each of its N pairs."""

    fingerprints: Fingerprints
    ranks: Hashes  # [N]
    reasons: NDArray[np.uint8]  # [N], the place in `names` of the reason to drop it; 0 for none
    names: list[str]
    drawable: Mask  # [N]

    def dropped(self, among: Mask | slice = slice(None)) -> dict[str, int]:
        reasons = self.reasons[among]
        counts = Counter(reasons[reasons > 0].tolist())
        return {self.names[number]: count for number, count in counts.most_common()}


def split(corpus: Corpus, spool: Path, earlier: Hashes = NO_HASHES) -> Splits:
    """Read the corpus, leaving its training pairs in the file `spool`.

    `earlier` is the `trained_on` of a model that is to be fine-tuned. What that has seen is not drawn.
    """
    parts = _read(corpus)
    sets = {name: _given_set(corpus, name, pairs) for name, pairs in parts.items() if name != "train"}
    scan = _scan(corpus, parts["train"], spool)
    usable = scan.reasons == 0
    rule = Rule.suited_to(scan.fingerprints, usable, corpus.overlap_by)
    keys = rule.keys(scan.fingerprints)
    with_given = overlaps(keys, rule.keys(Fingerprints(chain(*sets.values()))))  # [N,2]

    taken = np.zeros_like(usable)
    if held_out := [name for name in ("test", "valid") if name not in sets]:
        for name, drawn in _draw(corpus, held_out, scan, rule, ~either_side(with_given), earlier).items():
            sets[name] = [_on_one_line(pair) for pair in drawn.values()]
            taken[list(drawn)] = True

    in_training = usable & ~taken
    leaks = overlaps(keys, keys[taken])
    if corpus.drop_overlap and not is_on_purpose(with_given, in_training):
        leaks |= with_given
    dropped = scan.dropped(~taken) | _count(leaks, in_training)
    in_training &= ~either_side(leaks)
    if not in_training.any():
        raise UserError(
            f"No pair is left to train on ({describe_dropped(dropped)}). "
            f"Add more pairs, or give {_settings_of(held_out)}."
        )
    return Splits(
        sets=sets,
        held_out=held_out,
        dropped=dropped,
        overlap=_count(with_given, in_training),
        rule=rule,
        trained_on=np.unique(scan.fingerprints.hashes(rule.words)[in_training]),
        seen_earlier={
            name: int(rule.seen(Fingerprints(pairs), earlier).sum()) for name, pairs in sets.items()
        },
        spool=spool,
        in_training=in_training,
    )


def describe_dropped(dropped: dict[str, int]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
    return f"{sum(dropped.values()):,} dropped: {reasons}"


def _read(corpus: Corpus) -> dict[str, Iterable[Pair]]:
    parts = corpus.read()
    if corpus.autoencode:
        return {name: (Pair(p.source, p.source, p.line) for p in pairs) for name, pairs in parts.items()}
    return parts


def _progress(pairs: Iterable[Pair], doing: str) -> "tqdm[Pair]":
    return tqdm(pairs, desc=doing, unit=" pairs", delay=2, leave=False, disable=None)


def _scan(corpus: Corpus, pairs: Iterable[Pair], spool: Path) -> _Scan:
    filters = Filters(corpus.max_length, corpus.max_ratio, corpus.drop_markup)
    fingerprints, ranks, reasons, drawable = Fingerprints(), array("Q"), array("B"), array("B")
    numbers = {"": 0}
    with spool.open("w", encoding="utf-8", newline="\n") as file, _progress(pairs, "Reading") as progress:
        for pair in progress:
            source, target = clean(pair.source), clean(pair.target)
            reason = filters.reason(source, target) or ""
            fingerprints.add(source, target)
            ranks.append(rank(source, corpus.split_seed))
            reasons.append(numbers.setdefault(reason, len(numbers)))
            file.write("\n" if reason else f"{source}\t{target}\n")
            # Pairs too long to train on take part too, or the held-out sets would be easier than real text.
            fits = max(len(pair.source), len(source)) <= MAX_SENTENCE_CHARS
            drawable.append(fits and reason not in (BLANK, MARKUP))
    if objection := filters.objection():
        raise UserError(objection)
    scan = _Scan(
        fingerprints, np.asarray(ranks), np.asarray(reasons), list(numbers), np.array(drawable, bool)
    )
    if scan.reasons.all():
        remedy = (
            "set data.drop_markup=false" if MARKUP in numbers else "raise data.max_length or data.max_ratio"
        )
        dropped = describe_dropped(scan.dropped())
        raise UserError(f"No pair is left to train on ({dropped}). Check the corpus, or {remedy}.")
    return scan


def _draw(
    corpus: Corpus, names: list[str], scan: _Scan, rule: Rule, free: Mask, earlier: Hashes
) -> dict[str, dict[int, Pair]]:
    """For each of the `names`, pairs by their place in the training data. Only `free` pairs take part."""
    keys = rule.keys(scan.fingerprints)
    asked = corpus.held_out_size if isinstance(corpus, Files) else None
    size = _held_out_size(asked, len(np.unique(keys[free & (scan.reasons == 0), 0])), names)
    drawable = scan.drawable & free
    seen = drawable & rule.seen(scan.fingerprints, earlier) & (rule.by != "source")
    candidates = _candidates(corpus, scan, keys[:, 0], drawable & ~seen, _CANDIDATES * size * len(names))
    size = asked or min(size, len(candidates) // len(names))

    sets: dict[str, dict[int, Pair]] = {}
    for name in names:
        taken = [place for drawn in sets.values() for place in drawn]
        related = either_side(overlaps(keys, keys[taken]))
        unrelated = (pairs for pairs in candidates if not any(related[place] for place, _ in pairs))
        chosen = list(islice(unrelated, size))
        sets[name] = dict(chain(*chosen))
        if len(chosen) < (asked or 1):
            cause = (
                "The model of init_from has trained on" if seen.any() else "The held-out sets overlap with"
            )
            remedy = "Lower data.held_out_size" if (asked or 1) > 1 else "Add new pairs"
            raise UserError(
                f"{cause} too much of this corpus for a held-out set of {asked or 1:,} to be drawn from the "
                f"rest. {remedy}, or give {_settings_of(names)}."
            )
    return sets


def _candidates(
    corpus: Corpus, scan: _Scan, sources: Hashes, drawable: Mask, count: int
) -> list[list[tuple[int, Pair]]]:
    """For the `count` sources of lowest rank, in that order, one pair with its place; or with
    `group_references`, one for each translation. Reads the corpus again."""
    distinct, first = np.unique(sources[drawable], return_index=True)
    chosen = distinct[np.argsort(scan.ranks[drawable][first], kind="stable")[:count]]
    wanted = (drawable & overlaps(sources, chosen)).tobytes()
    found: dict[int, dict[object, tuple[int, int, Pair]]] = defaultdict(dict)
    with _progress(_read(corpus)["train"], "Drawing") as progress:
        for place, pair in compress(enumerate(progress), wanted):
            # Among a source's translations, chance chooses: the first is the shortest in a sorted file.
            entry = (rank(clean(pair.target), int(scan.ranks[place])), place, pair)
            found[int(sources[place])].setdefault((clean(pair.source), clean(pair.target)), entry)
    candidates = []
    for source in chosen.tolist():
        entries = [entry[1:] for entry in sorted(found[source].values())]
        alike = [entry for entry in entries if clean(entry[1].source) == clean(entries[0][1].source)]
        candidates.append(alike if corpus.group_references else alike[:1])
    return candidates


def _given_set(corpus: Corpus, name: str, pairs: Iterable[Pair]) -> list[Pair]:
    kept = []
    for pair in pairs:
        if len(pair.source) > MAX_SENTENCE_CHARS:
            raise UserError(
                f"{_files_of(corpus, name)}, line {pair.line}: the sentence is longer than the limit "
                f"of {MAX_SENTENCE_CHARS:,} characters. Split it or remove it."
            )
        kept.append(_on_one_line(pair))
    if not any(clean(pair.source) and clean(pair.target) for pair in kept):
        setting = f"data.{name.partition('-')[0]}"
        raise UserError(f"{_files_of(corpus, name)} has no pair with text on both sides. Check {setting}.")
    return kept


def _files_of(corpus: Corpus, name: str) -> str:
    files = corpus.files()[name]
    return f"{files[0]} or a later shard" if len(files) > 2 else str(files[0])


def _on_one_line(pair: Pair) -> Pair:
    """A cell of a table may hold a line break, which would shift the lines of test.src and test.ref."""
    return Pair(" ".join(pair.source.splitlines()), " ".join(pair.target.splitlines()), pair.line)


def _held_out_size(asked: int | None, sources: int, held_out: list[str]) -> int:
    size = asked or min(max(1, int(sources * _HELD_OUT_SHARE)), MOST_HELD_OUT)
    if sources <= size * len(held_out):
        remedy = "Lower data.held_out_size" if size > 1 else "Add more pairs"
        raise UserError(
            f"The training data has {sources:,} usable source sentences of its own, too few to hold out "
            f"{size * len(held_out):,} and train on the rest. {remedy}, or give {_settings_of(held_out)}."
        )
    return size


def _settings_of(held_out: list[str]) -> str:
    return " and ".join(f"data.{name}" for name in sorted(held_out, reverse=True))


def _count(leaks: Mask, among: Mask) -> dict[str, int]:
    return {reason: int(mask.sum()) for reason, mask in leaks_by_reason(leaks[among]).items()}
