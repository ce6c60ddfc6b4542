"""Filling a corpus's entry in the cache: split, learn tokenizers, tokenise. A mixture's lie end to end."""

import hashlib
import json
import logging
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from seq2lab.core.atomic import remove
from seq2lab.core.progress import progress
from seq2lab.data.cache import json_digest
from seq2lab.data.corpora import Corpus
from seq2lab.data.extras import write_extra
from seq2lab.data.languages import is_unsegmented
from seq2lab.data.lines import clean
from seq2lab.data.mixture import about
from seq2lab.data.overlap import Hashes
from seq2lab.data.pairs import SHOWN_PAIRS, Pair
from seq2lab.data.report import describe_splits, describe_tokenizers, show_tokens
from seq2lab.data.spelling import count_unspelt, describe_poor_spelling
from seq2lab.data.splits import Read, Splits, split
from seq2lab.data.symbols import tagged
from seq2lab.data.tokenizer import SourceEncoding, Tokenizer, Tokenizers, TokenizerSettings, Truncated
from seq2lab.data.vocabulary import learn_tokenizers

log = logging.getLogger(__name__)

_CHUNK = 2000  # pairs tokenised at a time


def build_entry(
    folder: Path,
    corpus: Corpus,
    read: Read | None,
    settings: TokenizerSettings,
    given: Tokenizers | None,
    earlier: Hashes,
) -> None:
    """The arguments are those of `prepare` and `split`."""
    log.info("Preparing the corpus. Later runs will find it in the cache.")
    divided = split(corpus, folder, earlier, read)
    starts = (zip(*islice(splits.train(), _CHUNK), strict=True) for splits in divided)
    unspaced = [any(map(is_unsegmented, side)) for side in zip(*starts, strict=True)]
    tokenizers = with_tags(given or learn_tokenizers(corpus, divided, settings), corpus)
    for side, tokenizer in zip(("source", "target"), tokenizers, strict=True):
        if tokenizer:
            (folder / f"{side}.model").write_bytes(tokenizer.model)

    by_corpus, report, extras, train_hash = {}, [], [], hashlib.sha256()
    sets: dict[str, list[Pair]] = {}
    inputs: dict[str, list[Pair]] = {}
    seen: dict[str, list[int]] = {}
    for (name, member), splits in zip(corpus.members.items(), divided, strict=True):
        with about(name):
            extras = [write_extra(member, splits, each, unspaced, folder) for each in sorted(member.extras)]
        by_corpus[name] = counts = _write_tokens(folder, member, splits, tokenizers)
        lines = describe_splits(member, splits, counts.get("cut", {}))
        lines += describe_poor_spelling(member, splits, given) if given else []
        report += [f"{name}: {line}" if name else line for line in lines]
        for source, target in splits.train():
            train_hash.update(f"{source}\t{target}\n".encode())
        for key, pairs in splits.sets.items():
            seen.setdefault(key, []).extend(len(sets.get(key, ())) + row for row in splits.seen[key])
            sets.setdefault(key, []).extend(pairs)
            inputs.setdefault(key, []).extend(p._replace(source=tagged(p.source, member.tags)) for p in pairs)
    counts = _total(list(by_corpus.values()))
    all_pairs = chain(*(splits.train() for splits in divided), *sets.values())
    if tokenizers[1].kind == "pretrained" and (unspelt := count_unspelt(tokenizers, all_pairs)):
        counts = counts | {"unspelt": unspelt}
    trained_on = [splits.trained_on for splits in divided]
    np.concatenate(trained_on).tofile(folder / "trained_on.hashes")
    hashes = {name: json_digest([[pair[:2] for pair in pairs]]) for name, pairs in sets.items()}
    text_hash = json_digest([train_hash.hexdigest(), hashes["valid"], hashes.get("test")])
    first, (source, target) = next(iter(corpus.members.values())), next(divided[0].train())
    first_ids = _encoding(first).rows(tokenizers[0], [tagged(source, first.tags)]) if tokenizers[0] else [[]]
    summary = {
        "sets": inputs,
        "corpus_hash": "+".join([text_hash, *extras]),
        "unspaced": unspaced,
        "set_hashes": hashes,
        "counts": counts,
        "by_corpus": by_corpus,
        "target_counts": _count_ids(folder / "target.tokens", len(tokenizers[1])),
        "seen": seen,
        "seen_earlier": _total([splits.seen_earlier for splits in divided]),
        "report": report + describe_tokenizers(tokenizers, None if given else settings),
        "shown": [[*islice(splits.train(), SHOWN_PAIRS // len(divided) or 1)] for splits in divided],
        "tokens": show_tokens(tokenizers, first_ids + tokenizers[1].encode([target])),
    }
    (folder / "summary.json").write_text(json.dumps(summary), encoding="utf-8")
    for splits in divided:
        remove(splits.spool)


def with_tags(tokenizers: Tokenizers, corpus: Corpus) -> Tokenizers:
    """The source's gets the tags of all the corpora. So does the target's, if the two share embeddings."""
    source, target = tokenizers
    tags = list(dict.fromkeys(tag for member in corpus.members.values() for tag in member.tags))
    shares = source and (source.model == target.model or target.kind == "pretrained")
    return source and source.with_tags(tags), target.with_tags(tags) if shares else target


def _encoding(corpus: Corpus) -> SourceEncoding:
    return SourceEncoding(corpus.max_source_tokens, corpus.has_tags)


def _write_tokens(folder: Path, corpus: Corpus, splits: Splits, tokenizers: Tokenizers) -> dict[str, Any]:
    """Returns the counts of the pairs, as result.json has them."""
    sources, targets = (
        map(itemgetter(side), progress(splits.train(), "Tokenising", splits.train_size)) for side in (0, 1)
    )
    cut, encoding, tags = {}, _encoding(corpus), tagged("", corpus.tags)
    if tokenizer := tokenizers[0]:
        cut["train"] = _tokenise((tags + text for text in sources), tokenizer, encoding, folder / "source")
        for name, pairs in splits.sets.items():
            cut[name] = _count_truncated(encoding.rows(tokenizer, [tags + clean(p.source) for p in pairs]))
    else:
        (folder / "source.digests").write_text("\n".join(sources))
    _tokenise(targets, tokenizers[1], SourceEncoding(), folder / "target")
    return {
        "read": len(splits.in_training),
        "train": splits.train_size,
        **{name: len(pairs) for name, pairs in splits.sets.items()},
        "drawn": splits.held_out,
        "grouped": splits.grouped,
        "dropped": splits.dropped,
        "overlap": splits.overlap,
        **({"cut": cut} if encoding.max_tokens else {}),
    }


def _tokenise(texts: Iterator[str], tokenizer: Tokenizer, encoding: SourceEncoding, side: Path) -> int:
    """Add to the files SIDE.tokens and SIDE.lengths. Returns how many texts were cut."""
    all_cut = 0
    with side.with_suffix(".tokens").open("ab") as tokens, side.with_suffix(".lengths").open("ab") as lengths:
        while chunk := list(islice(texts, _CHUNK)):
            rows = encoding.rows(tokenizer, chunk)
            tokens.write(array("i", chain.from_iterable(rows)))
            lengths.write(array("i", map(len, rows)))
            all_cut += _count_truncated(rows)
    return all_cut


def _count_ids(path: Path, size: int) -> list[int]:
    """Read in blocks, since a memory map would bring the whole corpus into memory."""
    counts = np.zeros(size, np.int64)
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            counts += np.bincount(np.frombuffer(block, np.int32), minlength=size)
    return counts.tolist()


def _count_truncated(rows: list[list[int]]) -> int:
    return sum(isinstance(row, Truncated) for row in rows)


def _total(counts: Sequence[Any]) -> Any:
    """The sum of numbers, the union of lists, and either for each key of dicts."""
    if isinstance(counts[0], int):
        return sum(counts)
    keys = list(dict.fromkeys(chain(*counts)))
    if isinstance(counts[0], list):
        return keys
    return {key: _total([each[key] for each in counts if key in each]) for key in keys}
