"""A corpus's pictures, known by their content. A copy under another name is then the same picture."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2lab.data.cache import file_digest
from seq2lab.data.lines import clean
from seq2lab.data.pairs import Pair, progress
from seq2lab.data.pictures.files import check_picture
from seq2lab.errors import UserError

_MOST_NAMED = 5


class Picture(NamedTuple):
    """A picture's file, and the SHA-256 of its bytes."""

    path: Path
    digest: str

    @classmethod
    def at(cls, path: Path) -> "Picture":
        check_picture(path)
        return cls(path, file_digest(path))


class Pictures(list[Picture]):
    """The picture of each training pair. All have one length, so batches are sorted by caption alone."""

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.zeros(len(self), dtype=np.int64)


class ImageIndex:
    """Its `pairs` have digests in place of paths, and so are split and compared as if they were words."""

    def __init__(self, splits: Mapping[str, Iterable[Pair]]) -> None:
        given = {name: list(pairs) for name, pairs in splits.items()}
        by_path = _identify([pair.source for pairs in given.values() for pair in pairs if clean(pair.target)])
        self.by_digest = {picture.digest: picture for picture in reversed(by_path.values())}
        # A picture without any caption cannot be scored. In training it stays, to be counted as blank.
        digests = {path: picture.digest for path, picture in by_path.items()}
        self.pairs: dict[str, list[Pair]] = {}
        for name, pairs in given.items():
            kept = (pair for pair in pairs if name == "train" or clean(pair.target))
            self.pairs[name] = [pair._replace(source=digests.get(pair.source, "")) for pair in kept]

    def with_paths(self, pairs: Iterable[Pair]) -> list[Pair]:
        return [pair._replace(source=str(self.by_digest[pair.source].path)) for pair in pairs]


def _identify(paths: list[str]) -> dict[str, Picture]:
    """Several faults are named at once, so that one attempt shows whether a file or the folder is wrong."""
    found, faults, distinct = {}, [], dict.fromkeys(paths)
    for path in progress(distinct, "Checking pictures", len(distinct), unit="pictures"):
        try:
            found[path] = Picture.at(Path(path))
        except UserError as fault:
            faults.append(str(fault))
    if faults:
        count = f"{len(faults):,} of the corpus's {len(distinct):,} pictures cannot be read."
        remedy = "Mend them, or remove their captions." if found else "Name their folder with data.images."
        raise UserError("\n".join([f"{count} {remedy}", *faults[:_MOST_NAMED]]))
    return found
