"""The C kernels in this folder: compiled at first use if that is possible, and kept in the cache.

They need float32, Linux and an x86 processor with AVX2. Anywhere else, and without a compiler, `can_handle`
is false, and torch's own operations do the work.
"""

import ctypes
import logging
import sys
import threading
from array import array
from functools import cache

import torch
from torch import Tensor

from seq2lab import fast_paths
from seq2lab.accelerate.agreement import is_tracing
from seq2lab.accelerate.cpu import compiling

log = logging.getLogger(__name__)

PROCESSORS = {"AVX2": ["-mavx2", "-DLANES=8"], "AVX512": ["-mavx512f", "-DLANES=16"]}
_loading = threading.Lock()  # of several threads that start together, one compiles


def can_handle(*tensors: Tensor) -> bool:
    for tensor in tensors:
        if not (tensor.is_cpu and tensor.dtype is torch.float32 and tensor.numel()):
            return False
    if is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):  # or make_fx
        return False
    return fast_paths.enabled("kernels") and library() is not None


def call(name: str, *arguments: "Tensor | array[int] | int | float") -> None:
    """Run a kernel on torch's threads. Nothing here checks the tensors' shapes and strides."""
    getattr(library(), name)(torch.get_num_threads(), *map(_c_value, arguments))


def _c_value(argument: "Tensor | array[int] | int | float") -> ctypes.c_long | ctypes.c_double:
    """A tensor or an array is given by its address."""
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.c_long(argument.buffer_info()[0] if isinstance(argument, array) else argument.data_ptr())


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
