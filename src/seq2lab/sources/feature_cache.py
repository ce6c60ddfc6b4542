"""What an encoder reads of each picture, kept on disk with a file for each. A kill loses no finished one."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seq2lab.atomic import retried
from seq2lab.data.cache import cache_folder


class FeatureCache:
    """Arrays of one `shape` and `dtype`, each under the digest of its picture."""

    def __init__(self, key: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.folder = cache_folder() / "features" / key
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.bytes_each = int(np.prod(shape)) * self.dtype.itemsize

    def __contains__(self, digest: str) -> bool:
        try:
            return self._path(digest).stat().st_size == self.bytes_each  # a power cut can leave a part
        except OSError:
            return False

    def __getitem__(self, digest: str) -> NDArray[Any]:
        return np.fromfile(self._path(digest), self.dtype).reshape(self.shape)

    def __setitem__(self, digest: str, features: NDArray[Any]) -> None:
        path = self._path(digest)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_bytes(features.astype(self.dtype).tobytes())
        retried(partial.replace, path)

    def _path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest[2:]
