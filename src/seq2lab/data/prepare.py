"""From a corpus's settings to token ids on disk: split, learn tokenizers, tokenise, all once."""

import hashlib
import json
import logging
import math
import random
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from seq2lab.core.atomic import remove
from seq2lab.core.progress import progress
from seq2lab.data.cache import cached, file_digest, json_digest
from seq2lab.data.compression import on_disk
from seq2lab.data.corpora import PATH_SETTINGS, Corpus, is_file
from seq2lab.data.extras import write_extra
from seq2lab.data.languages import is_unsegmented
from seq2lab.data.lines import clean
from seq2lab.data.overlap import NO_HASHES, Hashes, set_digest
from seq2lab.data.pairs import SHOWN_PAIRS, Pair, show_pairs
from seq2lab.data.pictures import ImageIndex, Picture, Pictures
from seq2lab.data.pretrained_tokenizer import load_tokenizer
from seq2lab.data.report import describe_splits, describe_tokenizers, show_tokens
from seq2lab.data.spelling import count_unspelt
from seq2lab.data.splits import Splits, split
from seq2lab.data.symbols import is_spaced, lemma_of
from seq2lab.data.tokenizer import SourceEncoding, Tokenizer, TokenizerSettings, Truncated
from seq2lab.data.vocabulary import LONGEST, learn_tokenizer
from seq2lab.errors import UserError

log = logging.getLogger(__name__)

SAMPLE_BYTES = 20_000_000  # of text, both sides together, that the tokenizers learn from
_CHUNK = 2000  # pairs tokenised at a time

Tokenizers = tuple[Tokenizer | None, Tokenizer]  # the source's, unless that is a picture, and the target's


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

    source_tokenizer: Tokenizer | None  # None for pictures
    target_tokenizer: Tokenizer
    train_source: Sentences | Pictures
    train_target: Sentences
    sets: dict[str, list[Pair]]  # "valid", "test", "test-2" and so on: raw text, each side on one line
    extras: dict[str, Sentences]  # by name, the text of each training pair, as UTF-8 with an added line end
    unspaced: list[bool]  # of each side, whether its characters count as words
    corpus_hash: str  # of the text of training, "valid" and "test", in any format; then "+" and each extra's
    set_hashes: dict[str, str]
    trained_on: Hashes  # of the training sentences, for a later run that fine-tunes this one
    counts: dict[str, Any]  # of the pairs used and dropped, for result.json
    seen: dict[str, list[int]]  # for each set, the rows that overlap with training, an earlier model's too
    seen_earlier: dict[str, int]  # for each set, the pairs that the earlier model is known to have seen
    report: list[str]  # lines for the terminal
    sampling: float = 0.0  # how training is to cut its pairs anew; the ids above are the usual cut
    pictures: Sequence[Picture] = ()  # of all the splits

    @property
    def tokenizers(self) -> Tokenizers:
        return self.source_tokenizer, self.target_tokenizer

    @property
    def grouped(self) -> list[str]:
        """The sets whose rows with the same source are scored as one example."""
        return self.counts["grouped"]

    @property
    def grouped_digests(self) -> tuple[str, ...]:
        return tuple(set_digest(pair.source for pair in self.sets[name]) for name in self.grouped)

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
        tokenizer = replace(tokenizer, name=tokenizers[1].kind)
    images = None if corpus.task.reads_text else ImageIndex(corpus.pairs())
    models = [hashlib.sha256(each.model).hexdigest() for each in tokenizers or () if each]
    key = _cache_key(corpus, images, models or asdict(replace(tokenizer, sampling=0.0)), earlier)
    folder = cached(key, lambda empty: _build(empty, corpus, images, tokenizer, tokenizers, earlier))
    summary = json.loads((folder / "summary.json").read_bytes())
    sets = {name: [Pair(*fields) for fields in pairs] for name, pairs in summary.pop("sets").items()}
    shown = summary.pop("shown")
    sources: Sentences | Pictures
    if images:
        digests = (folder / "source.digests").read_text().split()
        sources = Pictures(images.by_digest[digest] for digest in digests)
        sets = {name: images.with_paths(pairs) for name, pairs in sets.items()}
        shown = [(images.by_digest[digest].path.name, caption) for digest, caption in shown]
    else:
        sources = _sentences(folder, "source")
    languages = corpus.languages if corpus.task.translates else ("", "")
    summary["report"] += [*show_pairs(shown, languages), *summary.pop("tokens")]
    return Prepared(
        source_tokenizer=None if images else load_tokenizer((folder / "source.model").read_bytes()),
        target_tokenizer=load_tokenizer((folder / "target.model").read_bytes()),
        train_source=sources,
        train_target=_sentences(folder, "target"),
        extras={name: _sentences(folder, name.encode().hex(), np.uint8) for name in corpus.extras},
        sets=sets,
        trained_on=np.memmap(folder / "trained_on.hashes", dtype=np.uint64, mode="r"),
        sampling=tokenizer.sampling,
        pictures=list(images.by_digest.values()) if images else (),
        **summary,
    )


def _sentences(folder: Path, side: str, dtype: type = np.int32) -> Sentences:
    tokens: Any = np.memmap(folder / f"{side}.tokens", dtype=dtype, mode="r")
    return Sentences(tokens, np.fromfile(folder / f"{side}.lengths", dtype=np.int32).astype(np.int64))


def _cache_key(corpus: Corpus, images: ImageIndex | None, tokenizers: object, earlier: Hashes) -> str:
    files = {} if images else {name: list(map(_fingerprint, paths)) for name, paths in corpus.files().items()}
    # This package's code is the version of the format: a change to a reader, a filter or the
    # phrasebook's grammar can then never meet an entry that was built without it.
    code = [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    settings = {key: bool(value) if key in PATH_SETTINGS else value for key, value in asdict(corpus).items()}
    settings["extras"] = {n: _fingerprint(Path(e)) if is_file(e) else e for n, e in corpus.extras.items()}
    data = [type(corpus).__name__, settings, images.pairs if images else files]
    parent = hashlib.sha256(earlier.tobytes()).hexdigest()
    return json_digest([data, parent, tokenizers, code, sentencepiece.__version__])[:32]


def _fingerprint(path: Path) -> tuple[str, str]:
    """A corpus file's content and its name, which decides how it is read."""
    try:
        if path.is_fifo():
            raise UserError(f"{path} is a pipe, and a corpus is read twice. Save it as a file first.")
        file = on_disk(path)  # the name includes what is read of an archive or a workbook
        return path.relative_to(file.parent).as_posix(), file_digest(file)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _build(
    folder: Path,
    corpus: Corpus,
    images: ImageIndex | None,
    settings: TokenizerSettings,
    given: Tokenizers | None,
    earlier: Hashes,
) -> None:
    log.info("Preparing the corpus. Later runs will find it in the cache.")
    splits = split(corpus, folder / "train.txt", earlier, (lambda: images.pairs) if images else None)
    unspaced = list(map(is_unsegmented, zip(*islice(splits.train(), _CHUNK), strict=True)))
    extras = [write_extra(corpus, splits, name, unspaced, folder) for name in sorted(corpus.extras)]
    encoding = SourceEncoding(corpus.max_source_tokens, corpus.has_tags)
    tokenizers = given or _learn_tokenizers(corpus, splits, settings, encoding)
    all_pairs = chain(splits.train(), *splits.sets.values())
    unspelt = count_unspelt(tokenizers, all_pairs) if tokenizers[1].kind == "pretrained" else {}
    sources, targets = (
        map(itemgetter(side), progress(splits.train(), "Tokenising", splits.train_size)) for side in (0, 1)
    )
    cut: dict[str, int] = {}
    if tokenizer := tokenizers[0]:
        cut["train"] = _tokenise(sources, tokenizer, encoding, folder / "source")
        for name, pairs in splits.sets.items():
            cut[name] = _count_truncated(encoding.rows(tokenizer, [clean(pair.source) for pair in pairs]))
    else:
        (folder / "source.digests").write_text("\n".join(sources))
    _tokenise(targets, tokenizers[1], SourceEncoding(), folder / "target")
    train_hash = hashlib.sha256()
    for source, target in splits.train():
        train_hash.update(f"{source}\t{target}\n".encode())
    splits.trained_on.tofile(folder / "trained_on.hashes")
    hashes = {name: json_digest([[pair[:2] for pair in pairs]]) for name, pairs in splits.sets.items()}
    text_hash = json_digest([train_hash.hexdigest(), hashes["valid"], hashes["test"]])
    source, target = next(splits.train())
    first_ids = encoding.rows(tokenizer, [source]) if tokenizer else [[]]
    first_ids += tokenizers[1].encode([target])
    vocabularies = describe_tokenizers(tokenizers, None if given else settings)
    summary = {
        "sets": splits.sets,
        "corpus_hash": "+".join([text_hash, *extras]),
        "unspaced": unspaced,
        "set_hashes": hashes,
        "counts": {
            "read": len(splits.in_training),
            "train": splits.train_size,
            **{name: len(pairs) for name, pairs in splits.sets.items()},
            "drawn": splits.held_out,
            "grouped": splits.grouped,
            "dropped": splits.dropped,
            "overlap": splits.overlap,
            **({"cut": cut} if encoding.max_tokens else {}),
            **({"unspelt": unspelt} if unspelt else {}),
        },
        "seen": splits.seen,
        "seen_earlier": splits.seen_earlier,
        "report": describe_splits(corpus, splits, cut) + vocabularies,
        "shown": list(islice(splits.train(), SHOWN_PAIRS)),
        "tokens": show_tokens(tokenizers, first_ids),
    }
    (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    remove(splits.spool)


def _learn_tokenizers(
    corpus: Corpus, splits: Splits, settings: TokenizerSettings, encoding: SourceEncoding
) -> Tokenizers:
    share = min(1.0, SAMPLE_BYTES / splits.spool.stat().st_size)
    size = math.ceil(share * splits.train_size)
    chosen = set(random.Random(corpus.split_seed).sample(range(splits.train_size), size))
    sample = [pair for index, pair in enumerate(splits.train()) if index in chosen]
    sources = [encoding.text(source) for source, _ in sample] if corpus.task.reads_text else []
    targets = [target for _, target in sample]
    if corpus.task.has_long_sources:  # a tokenizer learns only from the start of a long text
        sources = [text[at : at + LONGEST] for text in sources for at in range(0, len(text), LONGEST)]
    if settings.name == "word" and (is_unsegmented(sources) or is_unsegmented(targets)):
        raise UserError(
            "tokenizer=word needs spaces between words, and this text has none. "
            "Use tokenizer=unigram or tokenizer=char."
        )

    # A lemma's words come again in each of its forms, and are no symbols for that. One row stands for all.
    strings = (lemma_of(source) if corpus.has_tags else source for source, _ in sample)
    rows = {string: row for row, string in enumerate(strings)}.values()

    def learn(*sides: list[str]) -> Tokenizer:
        # Spaces separate the symbols of a shared vocabulary only if they do so on both sides.
        spaced = settings.name == "symbols" and all(is_spaced([side[row] for row in rows]) for side in sides)
        texts = list(chain(*sides))
        return learn_tokenizer(
            texts, settings.name, settings.vocab_size, splits.train_size, spaced, settings.bytes
        )

    if settings.shared:
        both = learn(sources, targets)
        return both, both
    return learn(sources) if sources else None, learn(targets)


def _tokenise(texts: Iterator[str], tokenizer: Tokenizer, encoding: SourceEncoding, side: Path) -> int:
    """Write the files SIDE.model, SIDE.tokens and SIDE.lengths. Returns how many texts were cut."""
    side.with_suffix(".model").write_bytes(tokenizer.model)
    all_cut = 0
    with side.with_suffix(".tokens").open("wb") as tokens, side.with_suffix(".lengths").open("wb") as lengths:
        while chunk := list(islice(texts, _CHUNK)):
            rows = encoding.rows(tokenizer, chunk)
            tokens.write(array("i", chain.from_iterable(rows)))
            lengths.write(array("i", map(len, rows)))
            all_cut += _count_truncated(rows)
    return all_cut


def _count_truncated(rows: list[list[int]]) -> int:
    return sum(isinstance(row, Truncated) for row in rows)
