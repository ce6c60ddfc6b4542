"""The corpora of text that `data=` knows by name."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from seq2lab.data import multi30k
from seq2lab.data.corpora import Corpus, Files, Language
from seq2lab.data.overlap import OverlapBy
from seq2lab.data.pairs import Pair
from seq2lab.data.patterns import user_path
from seq2lab.data.phrasebook import generate
from seq2lab.errors import UserError, suggest
from seq2lab.settings import Count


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
        super().__post_init__()
        _check_languages(self, "phrasebook", ("en", "fr"))

    def read(self) -> dict[str, Iterable[Pair]]:
        source, target = (("en", "fr").index(code) for code in (self.source_lang, self.target_lang))
        splits: dict[str, Iterable[Pair]] = {}
        for split, examples in generate(self.split_seed, self.train_size, self.held_out_size).items():
            sides = [(example.source, example.target) for example in examples]
            splits[split] = [Pair(both[source], both[target], line) for line, both in enumerate(sides, 1)]
        return splits


@dataclass(frozen=True, kw_only=True)
class Published(Corpus):
    """A public corpus, whose files lie in the folder `root`."""

    drop_overlap: bool = False  # the published split stays as it is, so that scores compare
    root: str | None = None

    def files(self) -> dict[str, list[Path]]:
        return self.as_files().files()

    def read(self) -> dict[str, Iterable[Pair]]:
        return self.as_files().read()

    def describe(self) -> list[str]:
        return self.as_files().describe()

    @abstractmethod
    def as_files(self) -> Files: ...

    def tables(self, ending: str, page: str) -> dict[str, Any]:
        """The file of each split, SPLIT.ENDING, compressed or not. The docs' `page` says how to make them."""
        folder = user_path(self.root or "")
        found = {split: sorted(folder.glob(f"{split}.{ending}*")) for split in ("train", "valid", "test")}
        if not (self.root and all(found.values())):
            raise UserError(
                f"data.root must be a folder with train.{ending}, valid.{ending} and test.{ending}, but is "
                f"{self.root or 'not given'}. docs/{page}.md says how to make it from the public release."
            )
        return {split: str(paths[0]) for split, paths in found.items()}


@dataclass(frozen=True, kw_only=True)
class Multi30k(Published):
    """Image captions, tested on the 2016 set. Downloaded, unless `root` names a local copy."""

    source_lang: Language = "de"
    target_lang: Language = "en"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_languages(self, "multi30k", multi30k.LANGUAGES)

    def as_files(self) -> Files:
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
class CnnDailyMail(Published):
    """News articles and their highlights (Hermann et al. 2015), as See et al. 2017 prepared them."""

    source_lang: Language = "en"
    target_lang: Language = "en"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_languages(self, "cnndm", ("en",))
        _check_kind(self, "cnndm", "documents", "summarisation")

    def as_files(self) -> Files:
        return Files(source_kind="documents", **self.tables("jsonl", "summarisation"))


@dataclass(frozen=True, kw_only=True)
class CmuDict(Published):
    """English words and their phonemes, from Carnegie Mellon University. A word may have several rows."""

    group_references: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_kind(self, "cmudict", "symbols", "transduction")

    def as_files(self) -> Files:
        released: dict[str, Any] = {
            split: str(user_path(self.root or "") / f"cmudict-0.7b.{ending}")
            for split, ending in (("train", "train-dev-20-21"), ("valid", "train-dev-1-21"), ("test", "test"))
        }
        is_released = self.root and Path(released["train"]).exists()
        return Files(
            source_kind="symbols", **(released if is_released else self.tables("tsv", "transduction"))
        )


def _check_kind(corpus: Corpus, name: str, kind: str, task: str) -> None:
    if corpus.source_kind != kind:
        raise UserError(f"data={name} holds {kind}, not {corpus.source_kind}. Choose task={task}.")


def _check_languages(corpus: Corpus, name: str, known: tuple[str, ...]) -> None:
    for setting, code in (("source_lang", corpus.source_lang), ("target_lang", corpus.target_lang)):
        if code not in known:
            raise UserError(f"data.{setting} cannot be {code!r} with data={name}. {suggest(code, known)}")


TEXT_CORPORA: dict[str, type[Corpus]] = {
    "phrasebook": Phrasebook,
    "multi30k": Multi30k,
    "cnndm": CnnDailyMail,
    "cmudict": CmuDict,
    "files": Files,
}
