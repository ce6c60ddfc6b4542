"""The C kernels in this folder: compiled at first use if that is possible, and kept in the cache.

They need float32, Linux and an x86 processor with AVX2. Anywhere else, and without a compiler, `can_handle`
is false, and torch's own operations do the work.
"""

import ctypes
import logging
import sys
import threading
from functools import cache

import torch
from torch import Tensor

from seq2lab import fast_paths
from seq2lab.accelerate import compiling

log = logging.getLogger(__name__)

PROCESSORS = {"AVX2": ["-mavx2", "-DLANES=8"], "AVX512": ["-mavx512f", "-DLANES=16"]}
_loading = threading.Lock()  # of several threads that start together, one compiles


def can_handle(*tensors: Tensor) -> bool:
    for tensor in tensors:
        if not (tensor.is_cpu and tensor.dtype is torch.float32 and tensor.numel()):
            return False
    return fast_paths.enabled("kernels") and library() is not None


def call(name: str, *arguments: Tensor | int | float) -> None:
    """Run a kernel on torch's threads. Nothing here checks the tensors' shapes and strides."""
    values = [
        ctypes.c_double(each)
        if isinstance(each, float)
        else ctypes.c_long(each if isinstance(each, int) else each.data_ptr())
        for each in arguments
    ]
    getattr(library(), name)(torch.get_num_threads(), *values)


def lack_a_compiler() -> bool:
    return fast_paths.enabled("kernels") and processor_flags() is not None and library() is None


def processor_flags() -> list[str] | None:
    return PROCESSORS.get(torch.backends.cpu.get_cpu_capability()) if sys.platform == "linux" else None


@cache
def library() -> ctypes.CDLL | None:
    if not (flags := processor_flags()):
        return None
    try:
        with _loading:
            return compiling.load(flags)
    except compiling.FAILURES as error:
        log.debug("No C kernels: %s %s", error, getattr(error, "stderr", ""))
        return None
