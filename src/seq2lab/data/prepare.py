"""A corpus as training takes it: token ids on disk, from the cache."""

import hashlib
import json
import mmap
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
from numpy.typing import NDArray

from seq2lab.data.batching import Epochs, Indices
from seq2lab.data.cache import cached, file_digest, json_digest
from seq2lab.data.cache_entry import build_entry
from seq2lab.data.compression import on_disk
from seq2lab.data.corpora import PATH_SETTINGS, Corpus, is_file
from seq2lab.data.mixture import about
from seq2lab.data.overlap import NO_HASHES, Hashes, set_digest
from seq2lab.data.pairs import Pair, Part, show_pairs
from seq2lab.data.pictures import ImageIndex, Picture, Pictures
from seq2lab.data.pretrained_tokenizer import load_tokenizer
from seq2lab.data.tokenizer import Tokenizer, Tokenizers, TokenizerSettings
from seq2lab.errors import UserError

_READS_KEPT = 256  # each can bring megabytes of the file into the process's memory


class Sentences:
    """The token ids of many sentences, without BOS or EOS, end to end in a memory-mapped file."""

    def __init__(self, tokens: NDArray[np.int32], lengths: Indices) -> None:
        self.tokens = tokens
        self._plain = np.asarray(tokens)  # the same memory, but quicker to slice than a memmap
        self.lengths = lengths  # [n]
        self.offsets = np.cumsum(np.append(0, lengths), dtype=np.int64)  # [n + 1]
        self._reads = 0

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> NDArray[np.int32]:
        self._reads += 1
        file = self.tokens.base
        if not self._reads % _READS_KEPT and isinstance(file, mmap.mmap) and hasattr(file, "madvise"):
            file.madvise(mmap.MADV_DONTNEED)  # the pages stay in the system's cache
        return self._plain[self.offsets[index] : self.offsets[index + 1]]


@dataclass(frozen=True)
class Prepared:
    """A corpus ready for training."""

    source_tokenizer: Tokenizer | None  # None for pictures
    target_tokenizer: Tokenizer
    train_source: Sentences | Pictures
    train_target: Sentences
    target_counts: list[int]  # of each token id in the training targets
    sets: dict[str, list[Pair]]  # "valid", "test", "test-2" and so on: raw text on one line, with its tags
    extras: dict[str, Sentences]  # by name, the text of each training pair, as UTF-8 with an added line end
    unspaced: list[bool]  # of each side, whether its characters count as words
    # Of the text of training, "valid" and "test", in any format. After a "+" each, those of the extras, and
    # of a mixture's tags and shares.
    corpus_hash: str
    set_hashes: dict[str, str]
    trained_on: Path  # the hashes of the training sentences, for a later run that fine-tunes this one
    counts: dict[str, Any]  # of the pairs used and dropped, for result.json
    by_corpus: dict[str, dict[str, Any]]  # those of each of the corpus's members, in the order of their rows
    languages: list[str]  # of each member's targets
    draws: list[int]  # the pairs that an epoch takes from each
    seen: dict[str, list[int]]  # for each set, the rows that overlap with training, an earlier model's too
    seen_earlier: dict[str, int]  # for each set, the pairs that the earlier model is known to have seen
    report: list[str]  # lines for the terminal
    sampling: float = 0.0  # how training is to cut its pairs anew; the ids above are the usual cut
    pictures: Sequence[Picture] = ()  # of all the splits

    @property
    def tokenizers(self) -> Tokenizers:
        return self.source_tokenizer, self.target_tokenizer

    @cached_property
    def epochs(self) -> Epochs:
        sizes = [counts["train"] for counts in self.by_corpus.values()]
        return Epochs(self.train_target.lengths, sizes, self.draws)

    def untagged(self, name: str) -> list[Pair]:
        """A set as its files have it, and as it is scored."""
        if not (tokenizer := self.source_tokenizer):
            return self.sets[name]
        return [pair._replace(source=tokenizer.untag(pair.source)[1]) for pair in self.sets[name]]

    def parts(self, name: str, rows: Sequence[int] | None = None) -> list[Part]:
        """How a set, or these ascending `rows` of it, divide among the corpus's members."""
        rows, parts, start = range(len(self.sets[name])) if rows is None else rows, [], 0
        for (member, counts), language in zip(self.by_corpus.items(), self.languages, strict=True):
            end = start + counts.get(name, 0)
            size, start = bisect_left(rows, end) - bisect_left(rows, start), end
            parts.append(Part(member, size, language, name in counts["grouped"]))
        return parts

    @property
    def grouped_digests(self) -> tuple[str, ...]:
        """Of the sets whose rows with the same source are scored as one example."""
        digests = []
        for name in self.sets:
            sources = (pair.source for pair in self.untagged(name))
            own = [(part, set_digest(islice(sources, part.rows))) for part in self.parts(name)]
            digests += [digest for part, digest in own if part.grouped]
        return tuple(digests)

    @property
    def valid(self) -> list[Pair]:
        return self.sets["valid"]

    @property
    def test(self) -> list[Pair]:
        return self.sets.get("test", [])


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
    read = (lambda: images.pairs) if images else None
    folder = cached(key, lambda empty: build_entry(empty, corpus, read, tokenizer, tokenizers, earlier))
    summary = json.loads((folder / "summary.json").read_bytes())
    sets = {name: [Pair(*fields) for fields in pairs] for name, pairs in summary.pop("sets").items()}
    shown = summary.pop("shown")
    sources: Sentences | Pictures
    if images:
        digests = (folder / "source.digests").read_text().split()
        sources = Pictures(images.by_digest[digest] for digest in digests)
        sets = {name: images.with_paths(pairs) for name, pairs in sets.items()}
        shown = [[(images.by_digest[digest].path.name, caption) for digest, caption in shown[0]]]
    else:
        sources = _sentences(folder, "source")
    members = list(corpus.members.values())
    for member, pairs in zip(members, shown, strict=True):
        summary["report"] += show_pairs(pairs, member.languages if corpus.task.translates else ("", ""))
    summary["report"] += summary.pop("tokens")
    draws = corpus.draws([counts["train"] for counts in summary["by_corpus"].values()])
    if len(members) > 1 or members[0].tags:
        summary["corpus_hash"] += "+" + json_digest([draws, [member.tags for member in members]])[:16]
    return Prepared(
        source_tokenizer=None if images else load_tokenizer((folder / "source.model").read_bytes()),
        target_tokenizer=load_tokenizer((folder / "target.model").read_bytes()),
        train_source=sources,
        train_target=_sentences(folder, "target"),
        extras={name: _sentences(folder, name.encode().hex(), np.uint8) for name in members[0].extras},
        sets=sets,
        languages=[member.languages[1] for member in members],
        draws=draws,
        trained_on=folder / "trained_on.hashes",
        sampling=tokenizer.sampling,
        pictures=list(images.by_digest.values()) if images else (),
        **summary,
    )


def _sentences(folder: Path, side: str, dtype: type = np.int32) -> Sentences:
    tokens: Any = np.memmap(folder / f"{side}.tokens", dtype=dtype, mode="r")
    return Sentences(tokens, np.fromfile(folder / f"{side}.lengths", dtype=np.int32))


def _cache_key(corpus: Corpus, images: ImageIndex | None, tokenizers: object, earlier: Hashes) -> str:
    # This package's code is the version of the format: a change to a reader, a filter or the
    # phrasebook's grammar can then never meet an entry that was built without it.
    code = [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    data = []
    for name, member in corpus.members.items():
        settings = {
            key: value and True if key in PATH_SETTINGS else value for key, value in asdict(member).items()
        }
        settings.pop("weight", None)  # so a sweep over weights prepares its corpora once
        with about(name):
            files = (
                images.pairs if images else {k: [*map(_fingerprint, v)] for k, v in member.files().items()}
            )
            settings["extras"] = {
                n: _fingerprint(Path(e)) if is_file(e) else e for n, e in member.extras.items()
            }
        data.append([name, type(member).__name__, settings, files])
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
