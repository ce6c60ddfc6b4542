"""Files that give pictures their captions."""

from collections.abc import Sequence
from pathlib import Path

from seq2lab.data.pairs import Pair
from seq2lab.data.pictures.flickr import flickr8k, flickr8k_files, read_tokens

__all__ = ["flickr8k", "flickr8k_files", "read_captions"]


def read_captions(
    path: Path, images: Path | None = None, columns: Sequence[str | int] = (), encoding: str | None = None
) -> dict[str, list[Pair]]:
    """The absolute path of a picture beside each of its captions, by split."""
    folder = (images or path.parent).resolve()
    return {
        "train": [pair._replace(source=str(folder / pair.source)) for pair in read_tokens(path, encoding)]
    }
