"""The choices of `data=`. Each is settings alone, and reads nothing until it is asked for its pairs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator

from seq2lab.data import multi30k
from seq2lab.data.filters import Filters, MaxLength, MaxRatio
from seq2lab.data.lines import check_encoding
from seq2lab.data.overlap import OverlapBy
from seq2lab.data.pairs import Pair
from seq2lab.data.patterns import user_path
from seq2lab.data.phrasebook import generate
from seq2lab.data.readers import read_shards
from seq2lab.data.readers.locations import Named, Shard, find_shards
from seq2lab.data.readers.request import Request
from seq2lab.errors import UserError, suggest
from seq2lab.settings import Count, Natural


def _language_code(value: object) -> object:
    # YAML reads `no`, the code of Norwegian, as false.
    return "no" if value is False else value or ""


def _absolute(paths: Any) -> Any:
    if isinstance(paths, list):
        return list(map(_absolute, paths))
    return str(user_path(paths).absolute()) if paths else None


Language = Annotated[str, BeforeValidator(_language_code)]
Paths = str | list[str] | None

_SPLITS = ("train", "valid", "test")
PATH_SETTINGS = (*(split + side for split in _SPLITS for side in ("", "_source", "_target")), "root")


@dataclass(frozen=True, kw_only=True)
class Corpus(ABC):
    """The settings that every corpus has: its languages, its filters and how it is split."""

    synthetic: ClassVar[bool] = False

    source_lang: Language
    target_lang: Language
    split_seed: Natural = 0
    max_length: MaxLength = "auto"
    max_ratio: MaxRatio = "auto"
    drop_markup: bool = True
    drop_overlap: bool = True
    overlap_by: OverlapBy = "both_sides"
    group_references: bool = False  # held-out rows with the same source are scored as one example
    autoencode: bool = False  # read the pairs as usual, then make each source its own target

    @property
    def output_lang(self) -> str:
        """The language that the model is to write."""
        return self.source_lang if self.autoencode else self.target_lang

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

    def filters(self) -> Filters:
        return Filters(self.max_length, self.max_ratio, self.drop_markup)

    def test_names(self) -> dict[str, str]:
        """What to call each test set, if there are several."""
        return {}

    def absolute(self) -> "Corpus":
        """The same corpus, found from any working directory."""
        paths = {name: _absolute(value) for name, value in vars(self).items() if name in PATH_SETTINGS}
        return replace(self, **paths)

    def _check_languages(self, name: str, known: tuple[str, ...]) -> None:
        for setting, code in (("source_lang", self.source_lang), ("target_lang", self.target_lang)):
            if code not in known:
                raise UserError(f"data.{setting} cannot be {code!r} with data={name}. {suggest(code, known)}")


@dataclass(frozen=True, kw_only=True)
class Phrasebook(Corpus):
    """English and French from a grammar. One language on both sides makes an autoencoder's corpus."""

    synthetic: ClassVar[bool] = True

    source_lang: Language = "en"
    target_lang: Language = "fr"
    overlap_by: OverlapBy = "source"  # as the grammar draws its sets
    train_size: Count = 40_000
    held_out_size: Count = 500

    def __post_init__(self) -> None:
        self._check_languages("phrasebook", ("en", "fr"))

    def read(self) -> dict[str, Iterable[Pair]]:
        source, target = (("en", "fr").index(code) for code in (self.source_lang, self.target_lang))
        splits: dict[str, Iterable[Pair]] = {}
        for split, examples in generate(self.split_seed, self.train_size, self.held_out_size).items():
            sides = [(example.source, example.target) for example in examples]
            splits[split] = [Pair(both[source], both[target], line) for line, both in enumerate(sides, 1)]
        return splits


@dataclass(frozen=True, kw_only=True)
class Multi30k(Corpus):
    """Image captions, tested on the 2016 set. Downloaded, unless `root` names a local copy."""

    source_lang: Language = "de"
    target_lang: Language = "en"
    drop_overlap: bool = False  # the published split stays as it is, so that scores compare
    root: str | None = None

    def __post_init__(self) -> None:
        self._check_languages("multi30k", multi30k.LANGUAGES)

    def files(self) -> dict[str, list[Path]]:
        return self._as_files().files()

    def read(self) -> dict[str, Iterable[Pair]]:
        return self._as_files().read()

    def _as_files(self) -> "Files":
        source, target = self.source_lang, self.target_lang
        folder = user_path(self.root) if self.root else multi30k.download([source, target])
        if not folder.is_dir():
            raise UserError(
                f"data.root is {folder}, which is not a folder. "
                f"Name the folder that holds Multi30k's train.{self.source_lang}.gz."
            )
        paths: dict[str, Any] = {split: str(folder / prefix) for split, prefix in multi30k.PREFIXES.items()}
        return Files(source_lang=source, target_lang=target, reuse_column=True, **paths)


@dataclass(frozen=True, kw_only=True)
class Files(Corpus):
    """A user's corpus. Each split is tables or prefixes of aligned files, or has its two sides named."""

    source_lang: Language = ""
    target_lang: Language = ""
    train: Paths = None
    valid: str | None = None
    test: Paths = None  # each of a list is a set of its own
    train_source: Paths = None
    train_target: Paths = None
    valid_source: str | None = None
    valid_target: str | None = None
    test_source: Paths = None
    test_target: Paths = None
    columns: list[str | int] | None = None
    encoding: str | None = None  # None: UTF-8, or what an XML file declares
    break_codes: bool = True  # in a translation memory, a code for a line break reads as a space
    held_out_size: Count | None = None  # None: suited to the size of the corpus
    group_references: bool = True
    reuse_column: bool = False  # one column or file may be both sides even beside another, as in 0.3.0

    def __post_init__(self) -> None:
        train, valid, test = map(self._named, _SPLITS)
        needed = {"train": train, "source_lang": self.source_lang, "target_lang": self.target_lang}
        if missing := [f"data.{name}" for name, value in needed.items() if not value]:
            raise UserError(
                f"data=files needs {' and '.join(missing)}. "
                "For example: data=files data.train=corpus.tsv data.source_lang=en data.target_lang=fr"
            )
        if self.held_out_size and valid and test:
            raise UserError("With data.valid and data.test nothing is held out. Remove data.held_out_size.")
        check_encoding(self.encoding)
        self._request()  # refuses impossible columns

    def files(self) -> dict[str, list[Path]]:
        return {split: list(chain(*shards)) for split, shards in self._shards().items()}

    def read(self) -> dict[str, Iterable[Pair]]:
        splits = self._shards()
        parts = iter(read_shards(self._request(), list(chain(*splits.values()))))
        return {split: chain(*islice(parts, len(shards))) for split, shards in splits.items()}

    def test_names(self) -> dict[str, str]:
        """As few of the last parts of their paths as tell them apart."""
        sets = {name: named for name, [named, *_] in self._sets().items() if name.startswith("test")}
        paths = [Path(named if isinstance(named, str) else named[1]) for named in sets.values()]
        for kept in (1, 2, 3):
            names = ["/".join(path.parts[-kept:]) for path in paths]
            if len(set(names)) == len(set(paths)):
                break
        return dict(zip(sets, names, strict=True)) if len(sets) > 1 else {}

    def _request(self) -> Request:
        may_copy = self.autoencode or self.reuse_column
        columns = self.columns or ()
        return Request(self.source_lang, self.target_lang, columns, self.encoding, self.break_codes, may_copy)

    def _named(self, split: str) -> list[Named]:
        whole, sources, targets = (
            value if isinstance(value := getattr(self, split + side) or [], list) else [value]
            for side in ("", "_source", "_target")
        )
        sides = f"data.{split}_source and data.{split}_target"
        if not all([*whole, *sources, *targets]):
            raise UserError(f"The list of the {split} files has an empty name. Remove it.")
        if whole and (sources or targets):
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

    def _shards(self) -> dict[str, list[Shard]]:
        return {
            name: [shard for each in named for shard in find_shards(self._request(), each)]
            for name, named in self._sets().items()
        }


CORPORA: dict[str, type[Corpus]] = {"phrasebook": Phrasebook, "multi30k": Multi30k, "files": Files}
