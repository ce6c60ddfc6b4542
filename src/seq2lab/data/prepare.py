"""From a corpus's settings to token ids on disk: split, learn tokenizers, tokenise, all once."""

import hashlib
import json
import logging
import math
import random
from array import array
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from seq2lab.atomic import remove
from seq2lab.data.cache import cached, file_digest
from seq2lab.data.compression import on_disk
from seq2lab.data.corpora import PATH_SETTINGS, Corpus
from seq2lab.data.languages import is_unsegmented
from seq2lab.data.overlap import NO_HASHES, Hashes
from seq2lab.data.pairs import SHOWN_PAIRS, Pair, examples, progress, show_pairs
from seq2lab.data.splits import Splits, describe_dropped, split
from seq2lab.data.tokenizer import Tokenizer, TokenizerSettings
from seq2lab.data.vocabulary import learn_tokenizer
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

SAMPLE_BYTES = 20_000_000  # of text, both sides together, that the tokenizers learn from
_SIDES = ("source", "target")
_CHUNK = 2000  # pairs tokenised at a time

Tokenizers = tuple[Tokenizer, Tokenizer]  # the source's and the target's


class Sentences:
    """The token ids of many sentences, without BOS or EOS, end to end in a memory-mapped file."""

    def __init__(self, tokens: NDArray[np.int32], lengths: NDArray[np.int64]) -> None:
        self.tokens = tokens
        self._plain = np.asarray(tokens)  # the same memory, but quicker to slice than a memmap
        self.lengths = lengths  # [n]
        self.offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)  # [n + 1]

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        return self._plain[self.offsets[index] : self.offsets[index + 1]]


@dataclass(frozen=True)
class Prepared:
    """A corpus ready for training."""

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    train_source: Sentences
    train_target: Sentences
    sets: dict[str, list[Pair]]  # "valid", "test", "test-2" and so on: raw text, each side on one line
    corpus_hash: str  # of the text of training, "valid" and "test", whatever its paths, format and tokenizer
    set_hashes: dict[str, str]
    trained_on: Hashes  # of the training sentences, for a later run that fine-tunes this one
    counts: dict[str, Any]  # of the pairs used and dropped, for result.json
    seen_earlier: dict[str, int]  # for each set, the pairs that the earlier model is known to have seen
    report: list[str]  # lines for the terminal
    sampling: float = 0.0  # how training is to cut its pairs anew; the ids above are the usual cut

    @property
    def valid(self) -> list[Pair]:
        return self.sets["valid"]

    @property
    def test(self) -> list[Pair]:
        return self.sets["test"]


def prepare(
    corpus: Corpus,
    tokenizer: TokenizerSettings,
    tokenizers: Tokenizers | None = None,
    earlier: Hashes = NO_HASHES,
) -> Prepared:
    """The corpus ready for training, from the cache if it is there.

    To fine-tune a model, give its `tokenizers`, and as `earlier` the hashes of what it has trained on.
    """
    if tokenizers:  # their kind is the one that has to allow sampling
        tokenizer = replace(tokenizer, name=tokenizers[0].kind)
    key = _cache_key(corpus, replace(tokenizer, sampling=0.0), tokenizers, earlier)
    folder = cached(key, lambda empty: _build(empty, corpus, tokenizer, tokenizers, earlier))
    summary = json.loads((folder / "summary.json").read_bytes())
    return Prepared(
        source_tokenizer=Tokenizer((folder / "source.model").read_bytes()),
        target_tokenizer=Tokenizer((folder / "target.model").read_bytes()),
        train_source=_sentences(folder, "source"),
        train_target=_sentences(folder, "target"),
        sets={name: [Pair(*fields) for fields in pairs] for name, pairs in summary.pop("sets").items()},
        trained_on=np.memmap(folder / "trained_on.hashes", dtype=np.uint64, mode="r"),
        sampling=tokenizer.sampling,
        **summary,
    )


def _sentences(folder: Path, side: str) -> Sentences:
    tokens = np.memmap(folder / f"{side}.tokens", dtype=np.int32, mode="r")
    return Sentences(tokens, np.fromfile(folder / f"{side}.lengths", dtype=np.int32).astype(np.int64))


def _cache_key(
    corpus: Corpus, settings: TokenizerSettings, tokenizers: Tokenizers | None, earlier: Hashes
) -> str:
    files = {name: [_fingerprint(path) for path in paths] for name, paths in corpus.files().items()}
    # This package's code is the version of the format: a change to a reader, a filter or the
    # phrasebook's grammar can then never meet an entry that was built without it.
    code = [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return _digest(
        type(corpus).__name__,
        {name: bool(value) if name in PATH_SETTINGS else value for name, value in asdict(corpus).items()},
        files,
        hashlib.sha256(earlier.tobytes()).hexdigest(),
        [hashlib.sha256(each.model).hexdigest() for each in tokenizers] if tokenizers else asdict(settings),
        code,
        sentencepiece.__version__,
    )[:32]


def _fingerprint(path: Path) -> tuple[str, str]:
    """A corpus file's content and its name, which decides how it is read."""
    try:
        if path.is_fifo():
            raise UserError(f"{path} is a pipe, and a corpus is read twice. Save it as a file first.")
        file = on_disk(path)  # the name includes what is read of an archive or a workbook
        return path.relative_to(file.parent).as_posix(), file_digest(file)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _build(
    folder: Path, corpus: Corpus, settings: TokenizerSettings, given: Tokenizers | None, earlier: Hashes
) -> None:
    log.info("Preparing the corpus. Later runs will find it in the cache.")
    splits = split(corpus, folder / "train.txt", earlier)
    tokenizers = given or _learn_tokenizers(splits, settings, corpus.split_seed)
    for index, side in enumerate(_SIDES):
        texts = (pair[index] for pair in progress(splits.train(), f"Tokenising {side}s", splits.train_size))
        _tokenise(texts, tokenizers[index], folder / side)
    train_hash = hashlib.sha256()
    for source, target in splits.train():
        train_hash.update(f"{source}\t{target}\n".encode())
    splits.trained_on.tofile(folder / "trained_on.hashes")
    hashes = {name: _digest([pair[:2] for pair in pairs]) for name, pairs in splits.sets.items()}
    summary = {
        "sets": splits.sets,
        "corpus_hash": _digest(train_hash.hexdigest(), hashes["valid"], hashes["test"]),
        "set_hashes": hashes,
        "counts": {
            "read": len(splits.in_training),
            "train": splits.train_size,
            **{name: len(pairs) for name, pairs in splits.sets.items()},
            "drawn": splits.held_out,
            "dropped": splits.dropped,
            "overlap": splits.overlap,
        },
        "seen_earlier": splits.seen_earlier,
        "report": [
            *_describe_splits(corpus, splits),
            *_describe_tokenizers(tokenizers, None if given else settings),
            *show_pairs(islice(splits.train(), SHOWN_PAIRS), (corpus.source_lang, corpus.output_lang)),
        ],
    }
    (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    remove(splits.spool)


def _learn_tokenizers(splits: Splits, settings: TokenizerSettings, seed: int) -> Tokenizers:
    share = min(1.0, SAMPLE_BYTES / splits.spool.stat().st_size)
    size = math.ceil(share * splits.train_size)
    chosen = set(random.Random(seed).sample(range(splits.train_size), size))
    sample = [pair for index, pair in enumerate(splits.train()) if index in chosen]
    sources, targets = [source for source, _ in sample], [target for _, target in sample]
    if settings.name == "word" and (is_unsegmented(sources) or is_unsegmented(targets)):
        raise UserError(
            "tokenizer=word needs spaces between words, and this text has none. "
            "Use tokenizer=unigram or tokenizer=char."
        )

    def learn(texts: list[str]) -> Tokenizer:
        return learn_tokenizer(texts, settings.name, settings.vocab_size, splits.train_size)

    if settings.shared:
        both = learn(sources + targets)
        return both, both
    return learn(sources), learn(targets)


def _tokenise(texts: Iterator[str], tokenizer: Tokenizer, side: Path) -> None:
    """Write the files SIDE.model, SIDE.tokens and SIDE.lengths."""
    side.with_suffix(".model").write_bytes(tokenizer.model)
    with side.with_suffix(".tokens").open("wb") as tokens, side.with_suffix(".lengths").open("wb") as lengths:
        while rows := tokenizer.encode(list(islice(texts, _CHUNK))):
            tokens.write(array("i", chain.from_iterable(rows)))
            lengths.write(array("i", map(len, rows)))


def _describe_splits(corpus: Corpus, splits: Splits) -> list[str]:
    note = {name: " (held out)" if name in splits.held_out else "" for name in ("valid", "test")}
    tests = " + ".join(f"{len(pairs):,}" for name, pairs in splits.sets.items() if name != "valid")
    lines = [
        f"{'Synthetic pairs' if corpus.synthetic else 'Pairs'}: {splits.train_size:,} training, "
        f"{len(splits.sets['valid']):,} validation{note['valid']}, {tests} test{note['test']}"
    ]
    for name, pairs in splits.sets.items():
        if (count := len(examples((pair[:2] for pair in pairs), corpus.group_references))) < len(pairs):
            lines.append(f"The {name} set has {count:,} sources, each scored against all its references.")
    if splits.dropped:
        lines.append(describe_dropped(splits.dropped))
    lines += [
        f"Training pairs {reason.replace(' is in ', ' is also in ')}: {count:,}"
        for reason, count in splits.overlap.items()
    ]
    if splits.held_out and not corpus.drop_overlap:
        lines.append(
            "data.drop_overlap=false is for sets that you give. A drawn set never overlaps with training."
        )
    if corpus.overlap_by == "both_sides" and (exception := splits.rule.describe()):
        lines.append(exception)
    return lines


def _describe_tokenizers(tokenizers: Tokenizers, settings: TokenizerSettings | None) -> list[str]:
    """`settings` is None for tokenizers that were not learnt from this corpus."""
    sizes = {side: len(tokenizer) for side, tokenizer in zip(_SIDES, tokenizers, strict=True)}
    if settings and settings.shared:
        sizes = {"shared": sizes["source"]}
    origin = settings.name if settings else "the earlier model's"
    lines = [f"Vocabulary ({origin}): " + ", ".join(f"{size:,} {side}" for side, size in sizes.items())]
    asked = settings.vocab_size if settings else None
    for side, size in sizes.items():
        if asked and size != asked:
            fault = "too large for this corpus" if size < asked else "too small for this alphabet"
            lines.append(f"tokenizer.vocab_size={asked} is {fault}: the {side} vocabulary has {size:,}")
    return lines
