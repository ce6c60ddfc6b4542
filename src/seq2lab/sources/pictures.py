"""Pictures as a source."""

import hashlib
import logging
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from seq2lab.core.atomic import retried
from seq2lab.core.gpus import tf32
from seq2lab.core.progress import progress
from seq2lab.data import pictures as files
from seq2lab.data.cache import cache_folder, file_digest, locked, writing_to
from seq2lab.data.pictures import Picture
from seq2lab.errors import UserError
from seq2lab.sources import Source, SourceSpec, check_items
from seq2lab.sources.backbone import Backbone

log = logging.getLogger(__name__)

AT_ONCE = {"cpu": 4, "other": 64}  # pictures in one pass of the backbone


class PictureSource(Source):
    """The `Source` whose items are paths. The encoder gets the pixels, or what a `backbone` makes of them.

    Training fills a cache with those. Captioning reads that cache, but never adds to it.
    """

    def __init__(self, spec: SourceSpec, picture_size: int, grid: int, backbone: Backbone | None) -> None:
        self.spec, self.picture_size, self.grid, self.backbone = spec, picture_size, grid, backbone
        self.reader, self.fingerprint = backbone, f"{picture_size} {grid} {spec.backbone}".encode()
        self.device = torch.device("cpu")  # on which the backbone runs

    def normalise(self, items: Iterable[str]) -> list[str]:
        if not isinstance(items, str):
            items = (os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)
        paths = [item.strip().strip('"') for item in check_items(items, "Path")]  # Windows copies with quotes
        return [path and str(Path(path).expanduser()) for path in paths]

    def read(self, items: Sequence[str]) -> list[Picture | None]:
        pictures = {item: Picture.at(Path(item)) for item in dict.fromkeys(items) if item}
        return [pictures.get(item) for item in items]

    def collate(self, rows: Sequence[Picture]) -> Tensor:
        """Pixels [B,3,P,P] from 0 to 1, or features [B,1+S,F]."""
        return self.unpack(self.pack(rows))

    def pack(self, rows: Sequence[Picture]) -> Tensor:
        if not all(rows):
            raise UserError("A line is blank where a picture's path should be. Remove it.")
        arrays: dict[Picture, Any] = {picture: self._cache.get(picture.digest) for picture in rows}
        arrays.update(self._compute([picture for picture, array in arrays.items() if array is None]))
        return torch.from_numpy(np.stack([arrays[picture] for picture in rows]))

    def unpack(self, batch: Tensor) -> Tensor:
        return batch.float() if self.backbone else batch.float() / 255

    def cost(self, row: Picture | None) -> int:
        return self.grid**2 if row else 0

    def output_limit(self, row: Picture) -> int:
        return self.spec.output_length or 0

    def view(self, item: str) -> list[str]:
        cells = range(1, self.grid + 1)
        return [f" row {row}, column {column}" for row in cells for column in cells]

    def prepare(self, device: torch.device, rows: Sequence[Picture] = ()) -> None:
        """Fill the cache. Jobs that start together take turns, so each picture is computed once."""
        self.device, cache = device, self._cache
        if all(picture.digest in cache for picture in rows):
            return
        with writing_to(cache.folder), locked(cache.folder, "Waiting for another job to read the pictures."):
            new = [picture for picture in rows if picture.digest not in cache]
            what, size = "features" if self.backbone else "pixels", len(new) * cache.bytes_each / 1e6
            log.info(f"Caching the {what} of {len(new):,} of the {len(rows):,} pictures ({size:,.0f} MB).")
            for picture, array in progress(
                self._compute(new), "Encoding pictures", len(new), unit="pictures"
            ):
                cache[picture.digest] = array

    def _compute(self, pictures: Sequence[Picture]) -> Iterator[tuple[Picture, NDArray[Any]]]:
        """Rounded as in the cache, so that a caption does not depend on whether the picture is there."""
        size = AT_ONCE["cpu" if self.backbone and self.device.type == "cpu" else "other"]
        for part in (pictures[start : start + size] for start in range(0, len(pictures), size)):
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                arrays = np.stack([*pool.map(lambda each: files.pixels(each.path, self.picture_size), part)])
            if self.backbone:
                pixels = torch.from_numpy(arrays).to(self.device) / 255
                with torch.autocast(self.device.type, enabled=False), tf32(False):
                    arrays = self.backbone.features(pixels, self.grid).half().numpy()
            yield from zip(part, arrays, strict=True)

    @cached_property
    def _cache(self) -> "FeatureCache":
        # The code is part of the key, so that an edit to it never meets features from before.
        code = [file_digest(Path(path)) for path in (files.__file__, Path(__file__).with_name("backbone.py"))]
        key = hashlib.sha256(self.fingerprint + " ".join(code).encode()).hexdigest()[:32]
        if self.backbone:
            return FeatureCache(key, (1 + self.grid**2, self.spec.feature_size or 0), np.float16)
        return FeatureCache(key, (3, self.picture_size, self.picture_size), np.uint8)


class FeatureCache:
    """Arrays of one `shape` and `dtype`, each under the digest of its picture, and with a checksum.

    Each has a file of its own, so a kill loses no finished one.
    """

    def __init__(self, key: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.folder = cache_folder() / "features" / key
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.bytes_each = int(np.prod(shape)) * self.dtype.itemsize

    def __contains__(self, digest: str) -> bool:
        return self.get(digest) is not None

    def get(self, digest: str) -> NDArray[Any] | None:
        """None if the file is missing or damaged, as a power cut can leave it."""
        try:
            stored = self._path(digest).read_bytes()
        except OSError:
            return None
        content = stored[: self.bytes_each]
        if stored[self.bytes_each :] != _checksum(digest, content):
            return None
        return np.frombuffer(content, self.dtype).reshape(self.shape)

    def __setitem__(self, digest: str, features: NDArray[Any]) -> None:
        path = self._path(digest)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        content = features.astype(self.dtype).tobytes()
        partial.write_bytes(content + _checksum(digest, content))
        retried(partial.replace, path)

    def _path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest[2:]


def _checksum(digest: str, content: bytes) -> bytes:
    """It includes the picture's digest, so that another picture's file fails it too."""
    return b"%08x" % zlib.crc32(content, zlib.crc32(digest.encode()))
