"""`data.extras`: a text for each training row, such as its word links, on its way to the loss terms."""

from array import array
from collections import UserDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, groupby
from pathlib import Path
from typing import Any, NamedTuple

from seq2lab.core.progress import progress
from seq2lab.data.cache import file_digest, json_digest
from seq2lab.data.compression import user_path
from seq2lab.data.corpora import Corpus, is_file
from seq2lab.data.lines import clean, read_lines
from seq2lab.data.links import owners_of, parse_line, split_words
from seq2lab.data.splits import Splits
from seq2lab.data.tokenizer import EOS, Tokenizer
from seq2lab.errors import UserError

Line = tuple[int, str]  # a row's number, from 1, and its text


def write_extra(corpus: Corpus, splits: Splits, name: str, unspaced: Sequence[bool], folder: Path) -> str:
    """Add the text of each pair that is trained on to `Sentences` of bytes. Returns a hash of all so far.

    `unspaced` says of each side whether its characters count as words.
    """
    given, stem = corpus.extras[name], folder / name.encode().hex()
    lines = _beside_pairs(corpus, name) if is_file(given) else corpus.column(name)
    kept: Iterable[Line] = compress(lines, splits.in_training.tobytes())
    if name == "links" and corpus.task.reads_text and not corpus.task.has_symbols:
        kept = _checked_links(kept, splits.train(), given, unspaced)
    with stem.with_suffix(".tokens").open("ab") as file, stem.with_suffix(".lengths").open("ab") as lengths:
        texts = (f"{text}\n".encode(errors="replace") for _, text in progress(kept, f"Reading {name}"))
        lengths.write(array("i", map(file.write, texts)))
    return json_digest([name, file_digest(stem.with_suffix(".tokens"))])[:16]


def _beside_pairs(corpus: Corpus, name: str) -> Iterator[Line]:
    """A file's line for each pair. As in aligned files, only blank lines at the end may be in excess."""
    path, rows, lines, needed = user_path(corpus.extras[name]), 0, 0, 0
    texts = read_lines(path, getattr(corpus, "encoding", None))
    # A row with several targets has given a pair for each.
    for _, pairs in groupby(corpus.pairs()["train"], lambda pair: (pair.source, pair.line)):
        text = next(texts, None)
        rows, lines = rows + 1, lines + (text is not None)
        for pair in pairs:
            needed = rows if clean(pair.source + pair.target) else needed
            yield rows, text or ""
    lines = max((number for number, text in enumerate(texts, lines + 1) if clean(text)), default=lines)
    if not needed <= lines <= rows:
        raise UserError(
            f"{path} has {lines:,} lines, and the training data has {needed:,} rows. data.extras.{name} "
            "needs a line for each, also for those that are dropped or held out, and no header."
        )


def _checked_links(
    lines: Iterable[Line], pairs: Iterable[Sequence[str]], file: str, unspaced: Sequence[bool]
) -> Iterator[Line]:
    """Links that are one word off would train the model without a sign of the fault."""
    has_zero, fault = False, ""
    for (number, text), pair in zip(lines, pairs, strict=True):
        links = parse_line(text, where := f"{file}, line {number}").possible
        sources, targets = map(len, map(split_words, pair, unspaced))
        has_zero = has_zero or 0 in chain(*links)
        if not fault and (past := [f"{i}-{j}" for i, j in sorted(links) if i >= sources or j >= targets]):
            fault = f"{where} has the link {past[0]}, but its pair has {sources} and {targets} words."
        yield number, text
    if not has_zero:
        raise UserError(f"{file} has no link to a word 0. If it counts from 1, lower each number by 1.")
    if fault:
        raise UserError(f"{fault} Count from 0, put the source's word first, and divide words at spaces.")


class SideData(NamedTuple):
    """What the loss terms may know of a batch's rows, beside their tokens."""

    extras: dict[str, list[str]]
    tokenizers: Sequence[Tokenizer | None]  # the source's and the target's
    unspaced: Sequence[bool]
    read: set[str]  # the names of the extras that a term has looked up

    def select(self, rows: Any) -> "SideData":
        """`rows` is a tensor of indices."""
        extras = {name: [texts[row] for row in rows.tolist()] for name, texts in self.extras.items()}
        return self._replace(extras=extras)

    def words(self, side: int, rows: list[list[int]]) -> list[list[int]]:
        """The first word of each token, or -1. The end token follows the last word, as one of its own."""
        if not (tokenizer := self.tokenizers[side]):
            raise UserError("A loss term reads batch.source_words, and a picture has none. Remove it.")
        found = []
        for row in rows:
            ids = row[: row.index(EOS)] if EOS in row else []  # a row may only fill a batch
            lead = tokenizer.lead_of(ids)
            labels = tokenizer.labels(ids[lead : len(ids) - tokenizer.tail])
            words = [*map(tokenizer.in_form, split_words("".join(labels), self.unspaced[side]))]
            firsts = [-1] * lead + [min(each, default=-1) for each in owners_of(labels, words)]
            found.append((firsts + [len(words)] * (tokenizer.tail + 1) + [-1] * len(row))[: len(row)])
        return found


class Extras(UserDict[str, list[str]]):
    """For each name in data.extras, the text of each row of a batch."""

    def __init__(self, side: SideData) -> None:
        self.data, self._read = side.extras, side.read

    def __getitem__(self, name: str) -> list[str]:
        if (texts := self.get(name)) is None:
            raise UserError(f"A loss term reads batch.extras[{name!r}]. Add data.extras.{name}=FILE.")
        return texts

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return self.data.get(name, default)
