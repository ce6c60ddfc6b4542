"""The corpora of pictures that `data=` chooses among. The source of each pair is a picture's path."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

from seq2lab.data import patterns
from seq2lab.data.cache import cached, file_digest
from seq2lab.data.corpora import Corpus, Files, Language
from seq2lab.data.pairs import Pair
from seq2lab.data.pictures import shapes
from seq2lab.data.pictures.captions import read_captions
from seq2lab.data.pictures.flickr import flickr8k, flickr8k_files
from seq2lab.data.pictures.names import CaptionRequest
from seq2lab.data.readers.request import Request
from seq2lab.data.readers.split_column import assign
from seq2lab.errors import UserError
from seq2lab.settings import Count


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
            splits = shapes.write_scenes(folder, *settings)
            named = {name: [(Path(p.source).name, *p[1:]) for p in pairs] for name, pairs in splits.items()}
            (folder / "captions.json").write_text(json.dumps(named), encoding="utf-8")

        folder = cached(
            "-".join(map(str, ("shapes", *settings, file_digest(Path(shapes.__file__))[:8]))), draw
        )
        splits = json.loads((folder / "captions.json").read_bytes())
        return {
            split: [Pair(str(folder / name), *rest) for name, *rest in rows] for split, rows in splits.items()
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
        return dict.fromkeys(
            ("train", "valid", "test"), flickr8k_files(patterns.user_path(str(self.root)))[:1]
        )

    def read(self) -> dict[str, Iterable[Pair]]:
        return dict(flickr8k(patterns.user_path(str(self.root))))


@dataclass(frozen=True, kw_only=True)
class CaptionFiles(Files):
    """A user's tables of file names and captions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train_source or self.valid_source or self.test_source:
            raise UserError("Captions need one table of file names and captions. Name it with data.train.")

    def files(self) -> dict[str, list[Path]]:
        tables = self._tables()
        return dict.fromkeys(("valid", "test"), tables["train"]) | tables

    def _request(self) -> Request:
        return CaptionRequest(
            "image", "caption", self.columns or (), self.encoding, kind="pictures", lists=self.lists
        )

    def _read(self, request: Request) -> dict[str, Iterable[Pair]]:
        images = patterns.user_path(self.images) if self.images else None
        read = cache(lambda table: read_captions(request.about(table), images))
        given = {name: [(table, read(table)) for table in tables] for name, tables in self._tables().items()}
        return assign(request, given)

    def _tables(self) -> dict[str, list[Path]]:
        def matching(path: Path) -> list[Path]:
            is_pattern = patterns.is_pattern(path)
            return patterns.in_order(path, patterns.matching(path)) if is_pattern else [path]

        return {
            name: [table for each in named for table in matching(patterns.user_path(str(each)))]
            for name, named in self._sets().items()
        }


PICTURE_CORPORA: dict[str, type[Corpus]] = {"shapes": Shapes, "flickr8k": Flickr8k, "files": CaptionFiles}
