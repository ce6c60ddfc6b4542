"""What an encoder reads of each picture, kept on disk with a file for each. A kill loses no finished one."""

import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seq2lab.atomic import retried
from seq2lab.data.cache import cache_folder


class FeatureCache:
    """Arrays of one `shape` and `dtype`, each under the digest of its picture, and with a checksum."""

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
