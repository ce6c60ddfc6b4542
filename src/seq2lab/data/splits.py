"""Dividing a corpus into training, validation and test pairs, with a few numbers in memory for each pair.

Each source sentence gets a rank, a seeded hash of its words. The sentences of lowest rank are held out:
a random sample which the order of the file cannot sway. Training then loses the pairs that overlap with them.
Of a corpus with tags, whole lemmas are drawn, as their forms give each other away.
Holding out whole groups of linked pairs instead would favour large groups, and one can span most of a corpus.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, compress, islice, pairwise
from pathlib import Path

import numpy as np

from seq2lab.core.progress import progress
from seq2lab.data import overlap
from seq2lab.data.corpora import Corpus, Files
from seq2lab.data.filters import BLANK, MARKUP, Filters
from seq2lab.data.lines import clean, too_long
from seq2lab.data.overlap import NO_HASHES, Fingerprints, Hashes, Mask, Rule, either_side, overlaps, rank
from seq2lab.data.pairs import Pair
from seq2lab.data.symbols import lemma_of
from seq2lab.errors import UserError

MOST_HELD_OUT = 1000
_HELD_OUT_SHARE = 0.05
_CANDIDATES = 5  # for each pair to draw, since validation passes over those that overlap with the test set

Read = Callable[[], Mapping[str, Iterable[Pair]]]


@dataclass(frozen=True)
class Splits:
    """A corpus divided. The training pairs are on disk, and the others in memory."""

    sets: dict[str, list[Pair]]  # "valid", "test", and any further test sets, from "test-2" on
    held_out: list[str]  # which of "test" and "valid" were taken from the training data
    grouped: list[str]  # the sets whose rows with the same source are scored as one example
    dropped: dict[str, int]  # training pairs, by reason
    overlap: dict[str, int]  # training pairs that stay although they overlap with a set, by reason
    rule: Rule
    trained_on: Hashes  # of both sides of the training pairs
    seen: dict[str, list[int]]  # for each set, the rows that overlap with training, an earlier model's too
    seen_earlier: dict[str, int]  # how many overlap with the earlier model's
    spool: Path  # a line for each pair read as training data, "source\ttarget"
    in_training: Mask  # for each line of the spool

    @property
    def train_size(self) -> int:
        return int(self.in_training.sum())

    def train(self) -> Iterator[tuple[str, str]]:
        """The cleaned training pairs, in the order of their files."""
        with self.spool.open(encoding="utf-8", newline="\n") as lines:
            for line in compress(lines, self.in_training.tobytes()):
                source, target = line[:-1].split("\t")
                yield source, target


class _Scan:
    """One pass over the training data. It fills the `spool`, and keeps a few numbers of each of N pairs."""

    def __init__(self, corpus: Corpus, pairs: Iterable[Pair], spool: Path) -> None:
        filters, fingerprints, ranks, drawable = Filters(corpus), Fingerprints(), array("Q"), array("B")
        lemmas, by_lemma = array("Q"), draws_lemmas(corpus)
        with spool.open("w", encoding="utf-8", newline="\n") as file:
            for pair in progress(pairs, "Reading"):
                source, target = clean(pair.source), clean(pair.target)
                reason = filters.reason(source, target)
                fingerprints.add(source, target)
                ranks.append(rank(source, corpus.split_seed, corpus.overlap_by))
                if by_lemma:
                    lemmas.append(overlap.exact_hash(f"{corpus.split_seed} {lemma_of(source)}"))
                file.write("\n" if reason else f"{source}\t{target}\n")
                # Pairs too long to train on take part, or the held-out sets would be easier than real text.
                fits = max(len(pair.source), len(source)) <= corpus.task.max_source_chars
                drawable.append(fits and reason not in (BLANK, MARKUP))
        if objection := filters.objection():
            raise UserError(objection)
        if not filters.having(None).any():
            dropped = count(filters.dropped())
            looser = "raise data.max_length or data.max_ratio"
            fix = "set data.drop_markup=false" if MARKUP in dropped else looser
            raise _nothing_left(dropped, f"Check the corpus, or {fix}")
        self.filters, self.fingerprints = filters, fingerprints
        self.ranks, self.drawable = np.asarray(ranks), np.array(drawable, bool)  # [N]
        self.lemmas = np.asarray(lemmas) if by_lemma else None  # [N], seeded hashes


def split(corpus: Corpus, spool: Path, earlier: Hashes = NO_HASHES, read: Read | None = None) -> Splits:
    """Read the corpus, leaving its training pairs in the file `spool`. `read` replaces `corpus.pairs`.

    `earlier` is the `trained_on` of a model that is to be fine-tuned. What that has seen is not drawn.
    """
    read = read or corpus.pairs
    parts = read()
    sets = {name: _given_set(corpus, name, pairs) for name, pairs in parts.items() if name != "train"}
    if isinstance(corpus, Files) and corpus.held_out_size and {"valid", "test"} <= sets.keys():
        raise UserError("The corpus has its own splits, so nothing is held out. Remove data.held_out_size.")
    scan = _Scan(corpus, parts["train"], spool)
    usable = scan.filters.having(None)
    rule = Rule.suited_to(scan.fingerprints, usable, corpus.task)
    if corpus.overlap_by == "both_sides":
        keys, seen = rule.keys(scan.fingerprints), rule.seen(scan.fingerprints, earlier)
    else:  # a source's rank is the only key, and an earlier model is disregarded
        keys, seen = np.stack([scan.ranks, np.zeros_like(scan.ranks)], axis=1), np.zeros_like(usable)
    given = _keys(corpus, rule, chain(*sets.values()))
    with_given = overlaps(keys, given)  # [N,2]

    units = keys  # what is drawn whole. A given set may share lemmas with training, as published ones do
    if scan.lemmas is not None:
        units, seen = np.stack([scan.lemmas, keys[:, 1]], axis=1), overlaps(scan.lemmas, scan.lemmas[seen])

    taken = np.zeros_like(usable)
    if held_out := [name for name in ("test", "valid") if name not in sets]:
        for name, drawn in _draw(corpus, read, held_out, scan, units, ~either_side(with_given), seen).items():
            sets[name] = [_on_one_line(pair) for pair in drawn.values()]
            taken[list(drawn)] = True

    in_training = usable & ~taken
    leaks = overlaps(units, units[taken])
    if corpus.drop_overlap and not overlap.is_on_purpose(with_given, in_training):
        leaks |= with_given
    filtered = {reason: mask & ~taken for reason, mask in scan.filters.dropped().items()}
    dropped = count(filtered | overlap.leaks_by_reason(leaks, in_training))
    in_training &= ~either_side(leaks)
    if not in_training.any():
        raise _nothing_left(dropped, f"Add more pairs, or give {_settings_of(held_out)}")
    remaining = overlaps(rule.keys(scan.fingerprints), rule.keys(Fingerprints(chain(*sets.values()))))
    by_parent = {name: rule.seen(Fingerprints(pairs), earlier) for name, pairs in sets.items()}
    by_run = {name: overlaps(_keys(corpus, rule, pairs), keys[in_training]) for name, pairs in sets.items()}
    return Splits(
        sets=sets,
        held_out=held_out,
        grouped=[name for name in sets if corpus.groups(name in held_out or _has_alternatives(sets[name]))],
        dropped=dropped,
        overlap=count(overlap.leaks_by_reason(remaining, in_training)),
        rule=rule,
        trained_on=np.unique(scan.fingerprints.hashes(rule.words)[in_training]),
        seen={name: np.flatnonzero(either_side(by_run[name]) | by_parent[name]).tolist() for name in sets},
        seen_earlier={name: int(mask.sum()) for name, mask in by_parent.items()},
        spool=spool,
        in_training=in_training,
    )


def draws_lemmas(corpus: Corpus) -> bool:
    return isinstance(corpus, Files) and corpus.has_tags and corpus.hold_out_lemmas


def count(pairs_by_reason: dict[str, Mask]) -> dict[str, int]:
    return {reason: int(mask.sum()) for reason, mask in pairs_by_reason.items() if mask.any()}


def describe_dropped(dropped: dict[str, int]) -> str:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in dropped.items())
    return f"{sum(dropped.values()):,} dropped: {reasons}"


def _keys(corpus: Corpus, rule: Rule, pairs: Iterable[Pair]) -> Hashes:
    """[n,2], by which these pairs overlap with those of training."""
    if corpus.overlap_by == "both_sides":
        return rule.keys(Fingerprints(pairs))
    ranks = [(rank(clean(pair.source), corpus.split_seed, "source"), 0) for pair in pairs]
    return np.array(ranks, np.uint64).reshape(-1, 2)


def _draw(
    corpus: Corpus, read: Read, names: list[str], scan: _Scan, keys: Hashes, free: Mask, seen: Mask
) -> dict[str, dict[int, Pair]]:
    """For each of the `names`, pairs that are `free` and not `seen`, by their index in the corpus."""
    asked = corpus.held_out_size if isinstance(corpus, Files) else None
    usable = free & scan.filters.having(None)
    units = len(np.unique(keys[usable, 0]))  # sources, or lemmas
    sources = units if scan.lemmas is None else len(np.unique(scan.fingerprints.hashes(True)[usable, 0]))
    size = _held_out_size(corpus, asked, sources, units, names)
    drawable = scan.drawable & free
    wanted = _CANDIDATES * size * len(names)
    ranks = scan.ranks if scan.lemmas is None else scan.lemmas
    candidates = _candidates(corpus, read, ranks, keys[:, 0], drawable & ~seen, wanted)
    needed, size = (size, size) if asked else (1, min(size, len(candidates) // len(names)))

    sets: dict[str, dict[int, Pair]] = {}
    for name in names:
        related = either_side(overlaps(keys, keys[list(chain(*sets.values()))]))
        chosen = list(islice((pairs for pairs in candidates if not related[list(pairs)].any()), size))
        sets[name] = {index: pair for pairs in chosen for index, pair in pairs.items()}
        if len(chosen) < needed:
            is_known = (drawable & seen).any()
            cause = "The model of init_from has trained on" if is_known else "The held-out sets overlap with"
            remedy = "Lower data.held_out_size" if (asked or 1) > 1 else "Add new pairs"
            raise UserError(
                f"{cause} too much of this corpus for a held-out set of {asked or 1:,} to be drawn from the "
                f"rest. {remedy}, or give {_settings_of(names)}.{_by_row(corpus)}"
            )
    return sets


def _candidates(
    corpus: Corpus, read: Read, ranks: Hashes, sources: Hashes, drawable: Mask, size: int
) -> list[dict[int, Pair]]:
    """For the `size` sources of lowest rank, in that order, one pair by its index; or with
    `group_references`, one for each translation. A lemma has those of all its sources.

    Reads the corpus again."""
    distinct, first = np.unique(sources[drawable], return_index=True)
    chosen = distinct[np.argsort(ranks[drawable][first], kind="stable")[:size]]
    wanted = (drawable & overlaps(sources, chosen)).tobytes()
    found: dict[int, dict[object, tuple[int, int, Pair]]] = defaultdict(dict)
    for index, pair in compress(enumerate(progress(read()["train"], "Drawing")), wanted):
        # Among a source's translations, chance chooses: the first is the shortest in a sorted file.
        entry = (rank(clean(pair.target), int(ranks[index]), corpus.overlap_by), index, pair)
        found[int(sources[index])].setdefault((clean(pair.source), clean(pair.target)), entry)
    candidates = []
    for source in chosen.tolist():
        by_source = defaultdict(list)
        for _, index, pair in sorted(found[source].values()):
            by_source[clean(pair.source)].append((index, pair))
        kept = islice(by_source.values(), None if draws_lemmas(corpus) else 1)
        candidates.append(dict(chain(*(each if corpus.groups(drawn=True) else each[:1] for each in kept))))
    return candidates


def _given_set(corpus: Corpus, name: str, pairs: Iterable[Pair]) -> list[Pair]:
    kept = []
    for pair in pairs:
        if len(pair.source) > corpus.task.max_source_chars:
            raise too_long(f"{_files_of(corpus, name)}, line {pair.line}", corpus.task.max_source_chars)
        kept.append(_on_one_line(pair))
    if not any(clean(pair.source) and clean(pair.target) for pair in kept):
        setting = f"data.{name.partition('-')[0]}"
        raise UserError(f"{_files_of(corpus, name)} has no pair with text on both sides. Check {setting}.")
    return kept


def _has_alternatives(pairs: list[Pair]) -> bool:
    """Whether a row of the file has given several references."""
    return any(a.line and (a.source, a.line) == (b.source, b.line) for a, b in pairwise(pairs))


def _files_of(corpus: Corpus, name: str) -> str:
    files = corpus.files().get(name) or corpus.files()["train"]  # whose table has a column of splits
    return f"{files[0]} or a later shard" if len(files) > 2 else str(files[0])


def _on_one_line(pair: Pair) -> Pair:
    """A cell of a table may hold a line break, which would shift the lines of test.src and test.ref."""
    return Pair(" ".join(pair.source.splitlines()), " ".join(pair.target.splitlines()), pair.line)


def _held_out_size(corpus: Corpus, asked: int | None, sources: int, units: int, held_out: list[str]) -> int:
    """How many of the `units` to draw for each set. They are the sources themselves, or their lemmas."""
    fewest = 1 if corpus.task.reads_text else 2  # CIDEr weighs words by the pictures that have them
    size = asked or min(max(fewest, int(sources * _HELD_OUT_SHARE)), MOST_HELD_OUT)
    size = math.ceil(size * units / sources) if sources else size
    if units <= size * len(held_out):
        remedy = "Lower data.held_out_size" if size > fewest else "Add more pairs"
        noun = "source sentence" if corpus.task.translates else corpus.task.source_noun
        noun = "lemma" if draws_lemmas(corpus) else noun
        raise UserError(
            f"The training data has {units:,} usable {noun}s of its own, too few to hold out "
            f"{size * len(held_out):,} and train on the rest. {remedy}, or give {_settings_of(held_out)}."
            + _by_row(corpus)
        )
    return size


def _by_row(corpus: Corpus) -> str:
    return " data.hold_out_lemmas=false draws single forms." if draws_lemmas(corpus) else ""


def _settings_of(held_out: list[str]) -> str:
    return " and ".join(f"data.{name}" for name in sorted(held_out, reverse=True))


def _nothing_left(dropped: dict[str, int], remedy: str) -> UserError:
    return UserError(f"No pair is left to train on ({describe_dropped(dropped)}). {remedy}.")
