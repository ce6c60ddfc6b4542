"""Dividing a corpus into training, validation and test pairs, with a few numbers in memory for each pair.

Each source sentence gets a rank, a seeded hash of its words. The sentences of lowest rank are held out:
a random sample which the order of the file cannot sway. Training then loses the pairs that overlap with them.
Of a corpus with tags, whole lemmas are drawn, as their forms give each other away.
Holding out whole groups of linked pairs instead would favour large groups, and one can span most of a corpus.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice, pairwise, product
from pathlib import Path

import numpy as np

from seq2lab.core.progress import progress
from seq2lab.data import overlap
from seq2lab.data.corpora import Corpus, Files
from seq2lab.data.filters import BLANK, MARKUP, Filters
from seq2lab.data.lines import clean, too_long
from seq2lab.data.mixture import about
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
    unused: list[str]  # the sets that the corpus has, but that are set to false
    grouped: list[str]  # the sets whose rows with the same source are scored as one example
    dropped: dict[str, int]  # training pairs, by reason
    overlap: dict[str, int]  # training pairs that stay although they overlap with a set, by reason
    equal_words: int  # training pairs that stay only because their tags pass for another language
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
                    lemmas.append(_lemma_hash(corpus, source))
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


class Draw:
    """A corpus that has been read, with its held-out sets. They are the same in a mixture as alone.

    Its training pairs are left in the file `spool`. `read` replaces `corpus.pairs`.
    `earlier` is the `trained_on` of a model that is to be fine-tuned. What that has seen is not drawn.
    """

    def __init__(self, corpus: Corpus, spool: Path, earlier: Hashes = NO_HASHES, read: Read | None = None):
        read = read or corpus.pairs
        parts = read()
        self.unused = [name for name in parts if getattr(corpus, name, None) is False]
        wanted = (name for name in parts if name not in ("train", *self.unused))
        self.sets = sets = {name: _given_set(corpus, name, parts[name]) for name in wanted}
        self.held_out = [name for name in corpus.drawn_sets if name not in sets]
        if isinstance(corpus, Files) and corpus.held_out_size and not self.held_out:
            raise UserError(
                "The corpus has its own splits, so nothing is held out. Remove data.held_out_size."
            )
        self.corpus, self.spool, self.earlier = corpus, spool, earlier
        self.scan = scan = _Scan(corpus, parts["train"], spool)
        usable = scan.filters.having(None)
        self.rule = rule = Rule.suited_to(scan.fingerprints, usable, corpus.task)
        if corpus.overlap_by == "both_sides":
            keys, seen = rule.keys(scan.fingerprints), rule.seen(scan.fingerprints, earlier)
        else:  # a source's rank is the only key, and an earlier model is disregarded
            keys, seen = np.stack([scan.ranks, np.zeros_like(scan.ranks)], axis=1), np.zeros_like(usable)
        with_given = overlaps(keys, self._keys(chain(*sets.values())))  # [N,2]

        units = keys  # what is drawn whole. A given set may share lemmas with training, as published ones do
        if scan.lemmas is not None:
            units, seen = (
                np.stack([scan.lemmas, keys[:, 1]], axis=1),
                overlaps(scan.lemmas, scan.lemmas[seen]),
            )

        self.keys, self.taken = keys, np.zeros_like(usable)
        if self.held_out:
            for name, drawn in _draw(
                corpus, read, self.held_out, scan, units, ~either_side(with_given), seen
            ):
                sets[name] = [_on_one_line(pair) for pair in drawn.values()]
                self.taken[list(drawn)] = True
        self.in_training, self.leaks = usable & ~self.taken, overlaps(units, units[self.taken])
        if corpus.drop_overlap and not overlap.is_on_purpose(with_given, self.in_training):
            self.leaks |= with_given

    def keep_out(self, others: Sequence["Draw"]) -> None:
        """Drop the training pairs that overlap with this corpus's sets, or with those of the `others`."""
        others = [other for other in others if other is not self and self._could_leak_to(other)]
        drawn = [pair for other in others for name in other.held_out for pair in other.sets[name]]
        every = [pair for other in others for pairs in other.sets.values() for pair in pairs]
        self.leaks |= overlaps(self.keys, self._keys(every if self.corpus.drop_overlap else drawn))
        for other in filter(self._has_another_rule, others):
            names = other.sets if self.corpus.drop_overlap else other.held_out
            theirs = Fingerprints(pair for name in names for pair in other.sets[name])
            self.leaks |= overlaps(other.rule.keys(self.scan.fingerprints), other.rule.keys(theirs))
        if self.scan.lemmas is not None:
            lemmas = np.array([_lemma_hash(self.corpus, clean(pair.source)) for pair in drawn], np.uint64)
            self.leaks[:, 0] |= overlaps(self.scan.lemmas, lemmas)
        filtered = {reason: mask & ~self.taken for reason, mask in self.scan.filters.dropped().items()}
        self.dropped = count(filtered | overlap.leaks_by_reason(self.leaks, self.in_training))
        self.in_training &= ~either_side(self.leaks)
        if not self.in_training.any():
            remedy = f", or give {_settings_of(self.held_out)}" * bool(self.held_out)
            raise _nothing_left(self.dropped, f"Add more pairs{remedy}")
        every += chain(*self.sets.values())
        self.remaining = overlaps(self.rule.keys(self.scan.fingerprints), self.rule.keys(Fingerprints(every)))
        self.kept = self.keys[self.in_training & either_side(overlaps(self.keys, self._keys(every)))]

    def splits(self, draws: Sequence["Draw"]) -> Splits:
        """Once all the `draws`, this one among them, have kept each other's sets out."""
        sets, rule = self.sets, self.rule
        by_parent = {name: rule.seen(Fingerprints(pairs), self.earlier) for name, pairs in sets.items()}
        seen = {name: mask.copy() for name, mask in by_parent.items()}
        for name, draw in product(sets, draws):
            if len(draw.kept) and (draw is self or draw._could_leak_to(self)):
                seen[name] |= either_side(overlaps(draw._keys(sets[name]), draw.kept))
            if self._has_another_rule(draw) and draw._could_leak_to(self):
                trained = rule.keys(draw.scan.fingerprints)[draw.in_training]
                seen[name] |= either_side(overlaps(rule.keys(Fingerprints(sets[name])), trained))
        apart = [each for each in draws if each is not self and not self._could_leak_to(each)]
        by_tags = [each for each in apart if not (self.corpus.source_lang and each.corpus.source_lang)]
        theirs = self._keys(pair for each in by_tags for pairs in each.sets.values() for pair in pairs)
        is_drawn = {name: name in self.held_out or _has_alternatives(pairs) for name, pairs in sets.items()}
        return Splits(
            sets=sets,
            held_out=self.held_out,
            unused=self.unused,
            grouped=[name for name in sets if self.corpus.groups(is_drawn[name])],
            dropped=self.dropped,
            overlap=count(overlap.leaks_by_reason(self.remaining, self.in_training)),
            equal_words=int(either_side(overlaps(self.keys, theirs))[self.in_training].sum())
            if by_tags
            else 0,
            rule=rule,
            trained_on=overlap.unique(self.scan.fingerprints.hashes(rule.words)[self.in_training]),
            seen={name: np.flatnonzero(mask).tolist() for name, mask in seen.items()},
            seen_earlier={name: int(mask.sum()) for name, mask in by_parent.items()},
            spool=self.spool,
            in_training=self.in_training,
        )

    def _could_leak_to(self, other: "Draw") -> bool:
        """An equal sentence always does. An equal word does not, if it is of another language."""
        if not (self.rule.words and other.rule.words):
            return True
        ours, theirs = self.corpus, other.corpus
        if ours.source_lang and theirs.source_lang:
            return ours.source_lang in theirs.languages or theirs.source_lang in ours.languages
        return not (ours.tags and theirs.tags) or bool({*ours.tags} & {*theirs.tags})

    def _has_another_rule(self, other: "Draw") -> bool:
        """Then both count, since a list of words may hold some of the other's sentences too."""
        return (self.rule.words, self.rule.shared_targets) != (other.rule.words, other.rule.shared_targets)

    def _keys(self, pairs: Iterable[Pair]) -> Hashes:
        """[n,2], by which these pairs overlap with those of training."""
        if self.corpus.overlap_by == "both_sides":
            return self.rule.keys(Fingerprints(pairs))
        ranks = [(rank(clean(pair.source), self.corpus.split_seed, "source"), 0) for pair in pairs]
        return np.array(ranks, np.uint64).reshape(-1, 2)


def split(
    corpus: Corpus, folder: Path, earlier: Hashes = NO_HASHES, read: Read | None = None
) -> list[Splits]:
    """Divide each of the corpus's members, as `Draw` does. Their training pairs are left in `folder`."""
    draws: dict[str, Draw] = {}
    for name, member in corpus.members.items():
        with about(name):
            draws[name] = Draw(member, folder / f"train-{len(draws)}.txt", earlier, read)
    every = list(draws.values())
    if not any("valid" in draw.sets for draw in every):
        raise UserError(
            "No corpus has a validation set. Give one a `valid`, or add one that is not synthetic."
        )
    for name, draw in draws.items():
        with about(name):
            draw.keep_out(every)
    return [draw.splits(every) for draw in every]


def draws_lemmas(corpus: Corpus) -> bool:
    return isinstance(corpus, Files) and corpus.has_tags and corpus.hold_out_lemmas


def count(pairs_by_reason: dict[str, Mask]) -> dict[str, int]:
    return {reason: int(mask.sum()) for reason, mask in pairs_by_reason.items() if mask.any()}


def describe_dropped(dropped: dict[str, int]) -> str:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in dropped.items())
    return f"{sum(dropped.values()):,} dropped: {reasons}"


def _lemma_hash(corpus: Corpus, source: str) -> int:
    return overlap.exact_hash(f"{corpus.split_seed} {lemma_of(source)}")


def _draw(
    corpus: Corpus, read: Read, names: list[str], scan: _Scan, keys: Hashes, free: Mask, seen: Mask
) -> Iterable[tuple[str, dict[int, Pair]]]:
    """For each of the `names`, pairs that are `free` and not `seen`, by their index in the corpus."""
    asked = corpus.held_out_size if isinstance(corpus, Files) else None
    usable = free & scan.filters.having(None)
    units = len(overlap.unique(keys[usable, 0]))  # sources, or lemmas
    exact = scan.fingerprints.hashes(True)
    sources = units if scan.lemmas is None else len(overlap.unique(exact[usable, 0]))
    size = _held_out_size(corpus, asked, sources, units, names)
    drawable = scan.drawable & free
    # A test set that is not wanted is still drawn, or validation would be the test of a run that has one.
    order = ["test", *names] if getattr(corpus, "test", None) is False and units > 3 * size else names
    wanted = _CANDIDATES * size * len(order)
    ranks = scan.ranks if scan.lemmas is None else scan.lemmas
    candidates = _candidates(corpus, read, ranks, keys[:, 0], drawable & ~seen, wanted)
    needed, size = (size, size) if asked else (1, min(size, len(candidates) // len(order)))

    sets: dict[str, dict[int, Pair]] = {}
    for name in order:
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
    return [(name, sets[name]) for name in names]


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
