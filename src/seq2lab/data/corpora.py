"""A corpus, and a user's own. Each is settings alone, and reads nothing until it is asked for its pairs."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge
from pydantic import BeforeValidator

from seq2lab.data.compression import on_disk, user_path
from seq2lab.data.kinds import TASKS, SourceKind, Task
from seq2lab.data.lines import check_encoding
from seq2lab.data.overlap import OverlapBy
from seq2lab.data.pairs import Pair
from seq2lab.data.readers import read_shards
from seq2lab.data.readers.captions import read_captions
from seq2lab.data.readers.locations import Named, Shard, find_shards
from seq2lab.data.readers.request import Lists, Request
from seq2lab.data.readers.split_column import assign
from seq2lab.data.tokenizer import Form
from seq2lab.errors import UserError
from seq2lab.settings import Count, Natural


def _absolute(paths: Any) -> Any:
    if isinstance(paths, list):
        return list(map(_absolute, paths))
    return str(user_path(paths).absolute()) if paths else (False if paths is False else None)


def _without_nulls(extras: Any) -> Any:
    return {k: v for k, v in extras.items() if v is not None} if isinstance(extras, dict) else extras


def is_file(extra: str) -> bool:
    """Whether a value in data.extras names a file, and not a column."""
    return os.path.isfile(on_disk(user_path(extra)))  # noqa: PTH113 (Path raises if the name is too long)


# YAML reads `no`, the code of Norwegian, as false.
Language = Annotated[str, BeforeValidator(lambda code: "no" if code is False else code or "")]
Paths = str | list[str] | None
FilesOrColumns = Annotated[dict[str, str], BeforeValidator(_without_nulls)]
Grouping = bool | Literal["auto"]

_SPLITS = ("train", "valid", "test")
_SIDES = ("", "_source", "_target")  # a split is named whole, or side by side
PATH_SETTINGS = ("root", "images", *(split + side for split in _SPLITS for side in _SIDES))


@dataclass(frozen=True, kw_only=True)
class Corpus(ABC):
    """The settings that every corpus has: its languages, its filters and how it is split."""

    synthetic: ClassVar[bool] = False
    tags: ClassVar[tuple[str, ...]] = ()  # a corpus of a mixture has them before each source

    source_kind: SourceKind = "sentences"  # no setting of `data`: it is task.source
    source_lang: Language = ""
    target_lang: Language = ""
    max_source_tokens: Count | None = None  # a longer document is cut
    source_prefix: str | None = None  # what a pretrained model reads before each source; None: its own
    unicode: Form = "NFC"  # in which the model reads and writes
    test: Literal[False] | None = None  # false: no test set
    split_seed: Natural = 0
    max_length: Count | Literal["auto"] = "auto"  # the task's limit, for as long as it suits the corpus
    max_ratio: Annotated[float, Ge(1)] | Literal["auto"] = "auto"  # likewise
    drop_markup: bool = True
    drop_overlap: bool = True
    overlap_by: OverlapBy = "both_sides"
    group_references: Grouping = False  # held-out rows with the same source are scored as one example
    autoencode: bool = False  # read the pairs as usual, then make each source its own target
    extras: FilesOrColumns = field(default_factory=dict)  # by name, for the loss terms

    def __post_init__(self) -> None:
        if self.extras and not (self.task.reads_text or isinstance(self, Files)):
            raise UserError("data.extras follows the rows of your own table of pictures. Choose data=files.")
        if self.max_source_tokens and not self.task.has_long_sources:
            raise UserError("data.max_source_tokens cuts documents. Remove it, or add task=summarisation.")
        if self.max_ratio != "auto" and not self.task.reads_text:
            raise UserError("data.max_ratio compares two lengths, and a picture has none. Remove it.")
        if self.autoencode and (not self.task.reads_text or self.has_tags):
            raise UserError("data.autoencode needs sources that are plain text. Remove it.")

    @property
    def task(self) -> Task:
        return TASKS[self.source_kind]

    @property
    def has_tags(self) -> bool:
        return False

    @property
    def languages(self) -> tuple[str, str]:
        """What the model reads and writes; "" if unknown. For a summary or a caption, one code is enough."""
        source, target = self.source_lang, self.source_lang if self.autoencode else self.target_lang
        if self.task.has_one_language:
            return source or target, target or source
        return source, target

    @property
    def members(self) -> dict[str, "Corpus"]:
        """The corpora of a mixture, by name. Any other corpus is its own only one, and has no name."""
        return {"": self}

    def draws(self, sizes: Sequence[int]) -> list[int]:
        """How many pairs an epoch takes from each of the `members`, which have so many."""
        return list(sizes)

    @property
    def drawn_sets(self) -> list[str]:
        """The sets that are drawn from the training data, unless they are given."""
        return [name for name in ("test", "valid") if getattr(self, name, None) is not False]

    def groups(self, drawn: bool) -> bool:
        """Whether a set's rows with one source are one example. Given sets of sentences are scored by row."""
        if self.group_references == "auto":
            return drawn or not self.task.translates
        return self.group_references

    def files(self) -> dict[str, list[Path]]:
        """The files that each given split is read from, the source's first."""
        return {}

    @abstractmethod
    def read(self) -> dict[str, Iterable[Pair]]:
        """The raw pairs of "train", and of those of "valid", "test", "test-2" and so on that are given."""

    def pairs(self) -> dict[str, Iterable[Pair]]:
        """What `read` gives, but for an autoencoder with each source as its own target."""
        parts = self.read()
        if self.autoencode:
            return {name: (Pair(p.source, p.source, p.line) for p in pairs) for name, pairs in parts.items()}
        return parts

    def column(self, name: str) -> Iterator[tuple[int, str]]:
        """For each training pair, its line and its text in the column that data.extras.NAME names."""
        raise UserError(f"There is no file {self.extras[name]}. Check data.extras.{name}.")

    def describe(self) -> list[str]:
        """Lines that say how the files are read: the columns that were chosen, and the rows left out."""
        return []

    def test_names(self) -> dict[str, str]:
        """What to call each test set, if there are several."""
        return {}

    def absolute(self) -> "Corpus":
        """The same corpus, found from any working directory."""
        paths = {name: _absolute(value) for name, value in vars(self).items() if name in PATH_SETTINGS}
        files = {name: _absolute(value) for name, value in self.extras.items() if is_file(value)}
        return replace(self, **paths, extras=self.extras | files)


@dataclass(frozen=True, kw_only=True)
class Files(Corpus):
    """A user's corpus. Each split is tables or prefixes of aligned files, or has its two sides named."""

    train: Paths = None
    valid: str | None = None
    test: Literal[False] | Paths = None  # type: ignore[assignment]  # each of a list is a set of its own
    train_source: Paths = None
    train_target: Paths = None
    valid_source: str | None = None
    valid_target: str | None = None
    test_source: Paths = None
    test_target: Paths = None
    columns: list[str | int] | None = None
    features_column: str | int | None = None  # of tags, for symbols
    lists: Lists | None = None  # what a list in a target's cell means; None: as the table shows
    images: str | None = None  # the folder of a caption table's pictures
    encoding: str | None = None  # None: UTF-8, or what an XML file declares
    break_codes: bool = True  # in a translation memory, a code for a line break reads as a space
    held_out_size: Count | None = None  # None: suited to the size of the corpus
    group_references: Grouping = "auto"
    hold_out_lemmas: bool = True  # with tags, a drawn set has lemmas of its own
    reuse_column: bool = False  # one column or file may be both sides even beside another, as in 0.3.0

    def __post_init__(self) -> None:
        super().__post_init__()
        train, valid, test = map(self._named, _SPLITS)
        needed: dict[str, object] = {"train": train}
        if self.task.translates:
            needed |= {"source_lang": self.source_lang, "target_lang": self.target_lang}
        if missing := [f"data.{name}" for name, value in needed.items() if not value]:
            raise UserError(f"data=files needs {' and '.join(missing)}. {self.task.example}")
        if self.has_tags and not self.task.has_symbols:
            raise UserError("data.features_column is for task=transduction. Add that, or remove it.")
        if self.images and self.task.reads_text:
            raise UserError("data.images is for task=captioning. Add that, or remove it.")
        if not self.task.reads_text and (self.train_source or self.valid_source or self.test_source):
            raise UserError("Captions need one table of file names and captions. Name it with data.train.")
        if self.held_out_size and (valid or "valid" not in self.drawn_sets) and (test or self.test is False):
            raise UserError("With data.valid and data.test nothing is held out. Remove data.held_out_size.")
        check_encoding(self.encoding)
        self._request()  # refuses impossible columns

    @property
    def has_tags(self) -> bool:
        return self.features_column is not None

    def files(self) -> dict[str, list[Path]]:
        return {split: list(chain(*shards)) for split, shards in self._shards(self._request()).items()}

    def read(self) -> dict[str, Iterable[Pair]]:
        return self._read(self._request())

    def column(self, name: str) -> Iterator[tuple[int, str]]:
        request = replace(self._request(), extra=(name, self.extras[name]))
        if not self.task.reads_text or any(len(shard) > 1 for shard in self._shards(request)["train"]):
            return super().column(name)
        return ((pair.line, pair.source) for pair in self._read(request)["train"])

    def describe(self) -> list[str]:
        self._read(request := self._request())
        return request.describe()

    def test_names(self) -> dict[str, str]:
        """As few of the last parts of their paths as tell them apart."""
        sets = {name: named for name, [named, *_] in self._sets().items() if name.startswith("test")}
        paths = [Path(named if isinstance(named, str) else named[1]) for named in sets.values()]
        for kept in (1, 2, 3):
            names = ["/".join(path.parts[-kept:]) for path in paths]
            if len(set(names)) == len(set(paths)):
                break
        return dict(zip(sets, names, strict=True)) if len(sets) > 1 else {}

    def _read(self, request: Request) -> dict[str, Iterable[Pair]]:
        sets = self._shards(request)
        read = read_shards if self.task.reads_text else partial(read_captions, images=self.images)
        parts = iter(read(request, list(chain(*sets.values()))))
        return assign(request, {name: [(shard[0], next(parts)) for shard in sets[name]] for name in sets})

    def _request(self) -> Request:
        return Request(
            languages=(self.source_lang, self.target_lang) if self.autoencode else self.languages,
            columns=self.columns or (),
            encoding=self.encoding,
            break_codes=self.break_codes,
            autoencode=self.autoencode or self.reuse_column,
            task=self.task,
            tags_column=self.features_column,
            lists=self.lists,
        )

    def _named(self, split: str) -> list[Named]:
        values = (getattr(self, split + side) or [] for side in _SIDES)
        whole, sources, targets = (value if isinstance(value, list) else [value] for value in values)
        sides = f"data.{split}_source and data.{split}_target"
        if not all([*whole, *sources, *targets]):
            raise UserError(f"The list of the {split} files has an empty name. Remove it.")
        if (whole or getattr(self, split) is False) and (sources or targets):
            raise UserError(f"Give either data.{split}, or {sides}. Set the other to null.")
        if len(sources) != len(targets):
            raise UserError(
                f"{sides} name {len(sources)} and {len(targets)} files. Give one of each, or as many."
            )
        return [*whole, *zip(sources, targets, strict=True)]

    def _sets(self) -> dict[str, list[Named]]:
        train, valid, test = map(self._named, _SPLITS)
        tests = {f"test-{number}" if number > 1 else "test": [each] for number, each in enumerate(test, 1)}
        return {"train": train} | ({"valid": valid} if valid else {}) | tests

    def _shards(self, request: Request) -> dict[str, list[Shard]]:
        return {
            name: [shard for each in named for shard in find_shards(request, each)]
            for name, named in self._sets().items()
        }
