"""The corpora that `data=` knows by name. The modules beside this one make or fetch their data."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from seq2lab.data.cache import cached, file_digest
from seq2lab.data.compression import user_path
from seq2lab.data.corpora import Corpus, Files, Language
from seq2lab.data.datasets import flickr8k, multi30k, shapes
from seq2lab.data.datasets.phrasebook import generate
from seq2lab.data.kinds import SUMMARISATION, TRANSDUCTION, Task
from seq2lab.data.links import format_links
from seq2lab.data.mixture import Mixture
from seq2lab.data.overlap import OverlapBy
from seq2lab.data.pairs import Pair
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

    def column(self, name: str) -> Iterator[tuple[int, str]]:
        """The one column, "grammar", has the links between the words."""
        if self.extras[name] != "grammar":
            return super().column(name)
        source, target = (("en", "fr").index(code) for code in self.languages)
        examples = generate(self.split_seed, self.train_size, self.held_out_size)["train"]
        links = (sorted({(link[source], link[target]) for link in each.links}) for each in examples)
        return enumerate(map(format_links, links), 1)


@dataclass(frozen=True, kw_only=True)
class Published(Corpus):
    """A public corpus, whose files lie in the folder `root`."""

    drop_overlap: bool = False  # the published split stays as it is, so that scores compare
    root: str | None = None

    def files(self) -> dict[str, list[Path]]:
        return self.as_files().files()

    def read(self) -> dict[str, Iterable[Pair]]:
        return self.as_files().read()

    def column(self, name: str) -> Iterator[tuple[int, str]]:
        return replace(self.as_files(), extras=self.extras).column(name)

    def describe(self) -> list[str]:
        return self.as_files().describe()

    @abstractmethod
    def as_files(self) -> Files: ...

    def tables(self, ending: str) -> dict[str, Any]:
        """The file of each split, SPLIT.ENDING, compressed or not."""
        folder = user_path(self.root or "")
        found = {split: sorted(folder.glob(f"{split}.{ending}*")) for split in ("train", "valid", "test")}
        if not (self.root and all(found.values())):
            raise UserError(
                f"data.root must be a folder with train.{ending}, valid.{ending} and test.{ending}, but is "
                f"{self.root or 'not given'}. docs/tasks.md says how to make it from the public release."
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
        _check_task(self, "cnndm", SUMMARISATION)

    def as_files(self) -> Files:
        return Files(source_kind="documents", **self.tables("jsonl"))


@dataclass(frozen=True, kw_only=True)
class CmuDict(Published):
    """English words and their phonemes, from Carnegie Mellon University. A word may have several rows."""

    group_references: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_task(self, "cmudict", TRANSDUCTION)

    def as_files(self) -> Files:
        prefix = user_path(self.root or "") / "cmudict-0.7b"
        endings = {"train": "train-dev-20-21", "valid": "train-dev-1-21", "test": "test"}
        released: dict[str, Any] = {split: f"{prefix}.{ending}" for split, ending in endings.items()}
        is_released = self.root and Path(released["train"]).exists()
        return Files(source_kind="symbols", **(released if is_released else self.tables("tsv")))


@dataclass(frozen=True, kw_only=True)
class Shapes(Corpus):
    """Synthetic scenes of coloured shapes, drawn once into the cache."""

    synthetic: ClassVar[bool] = True

    target_lang: Language = "en"
    group_references: bool = True
    train_size: Count = 8000
    held_out_size: Count = 500

    def read(self) -> dict[str, Iterable[Pair]]:
        settings = self.split_seed, self.train_size, self.held_out_size

        def draw(folder: Path) -> None:
            (folder / "captions.json").write_text(json.dumps(shapes.write_scenes(folder, *settings)), "utf-8")

        code = file_digest(Path(shapes.__file__))[:8]
        folder = cached("-".join(map(str, ("shapes", *settings, code))), draw)
        splits = json.loads((folder / "captions.json").read_bytes())
        return {  # the pictures were drawn aside, and have moved since
            split: [Pair(str(folder / Path(path).name), *rest) for path, *rest in rows]
            for split, rows in splits.items()
        }


@dataclass(frozen=True, kw_only=True)
class Flickr8k(Corpus):
    """8,000 photos with five captions each (Hodosh, Young and Hockenmaier 2013), in the published split."""

    target_lang: Language = "en"
    group_references: bool = True
    root: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.root:
            raise UserError(
                "data=flickr8k needs data.root, the folder into which Flickr8k_text.zip and "
                "Flickr8k_Dataset.zip are unpacked."
            )

    def files(self) -> dict[str, list[Path]]:
        return {"train": flickr8k.text_files(user_path(str(self.root)))[:1]}

    def read(self) -> dict[str, Iterable[Pair]]:
        return dict(flickr8k.read(user_path(str(self.root))))


def _check_task(corpus: Corpus, name: str, task: Task) -> None:
    if corpus.task != task:
        raise UserError(f"data={name} holds {task.kind}, not {corpus.source_kind}. Choose task={task.name}.")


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
    "mixture": Mixture,
}
PICTURE_CORPORA: dict[str, type[Corpus]] = {"shapes": Shapes, "flickr8k": Flickr8k, "files": Files}
