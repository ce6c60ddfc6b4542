"""The choices of `data=`. Each is settings alone, and reads nothing until it is asked for its pairs."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, ClassVar

from annotated_types import Ge
from pydantic import BeforeValidator

from seq2lab.data import multi30k
from seq2lab.data.filters import MAX_LENGTH, MAX_RATIO
from seq2lab.data.pairs import Pair
from seq2lab.data.phrasebook import generate
from seq2lab.data.readers import corpus_files, read_pairs, read_together
from seq2lab.errors import UserError, suggest
from seq2lab.settings import Count, Natural


def _language_code(value: object) -> object:
    # YAML reads `no`, the code of Norwegian, as false.
    return "no" if value is False else value or ""


Language = Annotated[str, BeforeValidator(_language_code)]


@dataclass(frozen=True, kw_only=True)
class Corpus(ABC):
    synthetic: ClassVar[bool] = False
    # A published split stays as it is, so that scores compare; any other is cleared of leaks.
    fixed_split: ClassVar[bool] = False

    source_lang: Language
    target_lang: Language
    split_seed: Natural = 0
    max_length: Count = MAX_LENGTH
    max_ratio: Annotated[float, Ge(1)] = MAX_RATIO
    autoencode: bool = False  # read the pairs as usual, then make each source its own target

    @property
    def output_lang(self) -> str:
        """The language that the model is to write."""
        return self.source_lang if self.autoencode else self.target_lang

    @abstractmethod
    def files(self) -> dict[str, list[Path]]:
        """The files that each given split is read from, the source's first."""

    @abstractmethod
    def read(self) -> dict[str, Iterable[Pair]]:
        """The raw pairs of "train", and of those of "valid" and "test" that are given."""

    def absolute(self) -> "Corpus":
        """The same corpus, found from any working directory."""
        return self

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
    train_size: Count = 40_000
    held_out_size: Count = 500

    def __post_init__(self) -> None:
        self._check_languages("phrasebook", ("en", "fr"))

    def files(self) -> dict[str, list[Path]]:
        return {}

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

    fixed_split: ClassVar[bool] = True

    source_lang: Language = "de"
    target_lang: Language = "en"
    root: str | None = None

    def __post_init__(self) -> None:
        self._check_languages("multi30k", multi30k.LANGUAGES)

    def files(self) -> dict[str, list[Path]]:
        languages = self.source_lang, self.target_lang
        return {split: corpus_files(prefix, *languages) for split, prefix in self._prefixes().items()}

    def read(self) -> dict[str, Iterable[Pair]]:
        languages = self.source_lang, self.target_lang
        return {split: read_pairs(prefix, *languages) for split, prefix in self._prefixes().items()}

    def absolute(self) -> "Multi30k":
        return replace(self, root=self.root and str(_path(self.root).absolute()))

    def _prefixes(self) -> dict[str, Path]:
        folder = _path(self.root) if self.root else multi30k.download([self.source_lang, self.target_lang])
        if not folder.is_dir():
            raise UserError(
                f"data.root is {folder}, which is not a folder. "
                f"Name the folder that holds Multi30k's train.{self.source_lang}.gz."
            )
        return {split: folder / prefix for split, prefix in multi30k.PREFIXES.items()}


@dataclass(frozen=True, kw_only=True)
class Files(Corpus):
    """A user's corpus. Each path is a table, or the prefix of PREFIX.LANG[.gz]."""

    source_lang: Language = ""
    target_lang: Language = ""
    train: str | list[str] | None = None
    valid: str | None = None
    test: str | None = None
    columns: list[str | int] | None = None
    encoding: str = "utf-8"
    held_out_size: Count | None = None  # None: suited to the size of the corpus

    def __post_init__(self) -> None:
        needed = {"train": self.train, "source_lang": self.source_lang, "target_lang": self.target_lang}
        if missing := [f"data.{name}" for name, value in needed.items() if not value]:
            raise UserError(
                f"data=files needs {' and '.join(missing)}. "
                "For example: data=files data.train=corpus.tsv data.source_lang=en data.target_lang=fr"
            )
        if self.columns is not None and len(self.columns) != 2:
            raise UserError(
                "data.columns names two columns, the source's first: data.columns=[english,french]"
            )
        if self.held_out_size and self.valid and self.test:
            raise UserError("With data.valid and data.test nothing is held out. Remove data.held_out_size.")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise UserError(
                f"data.encoding cannot be {self.encoding!r}. Name an encoding such as utf-16, cp1252 or gbk."
            ) from None

    def files(self) -> dict[str, list[Path]]:
        return {
            split: [file for path in paths for file in corpus_files(path, self.source_lang, self.target_lang)]
            for split, paths in self._paths().items()
        }

    def read(self) -> dict[str, Iterable[Pair]]:
        splits = self._paths()
        everything = [path for paths in splits.values() for path in paths]
        parts = iter(
            read_together(everything, self.source_lang, self.target_lang, self.columns, self.encoding)
        )
        return {split: chain(*islice(parts, len(paths))) for split, paths in splits.items()}

    def absolute(self) -> "Files":
        paths = {split: [str(path.absolute()) for path in paths] for split, paths in self._paths().items()}
        return replace(
            self,
            train=paths["train"] if isinstance(self.train, list) else paths["train"][0],
            valid=paths["valid"][0] if self.valid else None,
            test=paths["test"][0] if self.test else None,
        )

    def _paths(self) -> dict[str, list[Path]]:
        given = {"train": self.train, "valid": self.valid, "test": self.test}
        return {
            split: [_path(name) for name in ([names] if isinstance(names, str) else names)]
            for split, names in given.items()
            if names
        }


def _path(name: str) -> Path:
    # No shell expands the ~ in an override. Unlike Path.expanduser, this lets a file's name start with one.
    return Path(os.path.expanduser(name))  # noqa: PTH111


CORPORA: dict[str, type[Corpus]] = {"phrasebook": Phrasebook, "multi30k": Multi30k, "files": Files}
