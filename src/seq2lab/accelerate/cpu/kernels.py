"""The C kernels in this folder: compiled at first use if that is possible, and kept in the cache.

They need float32, Linux and an x86 processor with AVX2. Anywhere else, and without a compiler, `can_handle`
is false, and torch's own operations do the work. The cache only saves time, and may be unusable.
"""

import ctypes
import hashlib
import logging
import os
import platform
import subprocess
import sys
import tempfile
import threading
from array import array
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from seq2lab.accelerate.agreement import is_tracing
from seq2lab.core import fast_paths
from seq2lab.core.atomic import write_atomically
from seq2lab.data.cache import cache_folder

log = logging.getLogger(__name__)

PROCESSORS = {"AVX2": ["-mavx2", "-DLANES=8"], "AVX512": ["-mavx512f", "-DLANES=16"]}
_loading = threading.Lock()  # of several threads that start together, one compiles
FOLDER = Path(__file__).parent
SOURCES = sorted(FOLDER.glob("*.[ch]"))
FLAGS = [
    *("-O2", "-shared", "-fPIC", "-fopenmp", "-fno-trapping-math", "-ffp-contract=fast", "-mfma"),
    "-Wl,-Bsymbolic",  # a call of `multiply` is to ours, even if another library has that name too
]
FAILURES = (OSError, subprocess.SubprocessError)
_CACHE_FAILURES = (OSError, RuntimeError)  # the second for a user without a home folder


def can_handle(*tensors: Tensor) -> bool:
    for tensor in tensors:
        if not (tensor.is_cpu and tensor.dtype is torch.float32 and tensor.numel()):
            return False
    if is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):  # or make_fx
        return False
    return fast_paths.enabled("kernels") and library() is not None


def call(name: str, *arguments: "Tensor | array[int] | int | float", precision: str = "float32") -> None:
    """Run a kernel on torch's threads. Nothing here checks the tensors' shapes and strides."""
    built = library() if precision == "float32" else library(precision)  # the cache tells the two apart
    getattr(built, name)(torch.get_num_threads(), *map(_c_value, arguments))


def _c_value(argument: "Tensor | array[int] | int | float") -> ctypes.c_long | ctypes.c_double:
    """A tensor or an array is given by its address."""
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.c_long(argument.buffer_info()[0] if isinstance(argument, array) else argument.data_ptr())


def lack_a_compiler() -> bool:
    return fast_paths.enabled("kernels") and processor_flags() is not None and library() is None


def processor_flags(precision: str = "float32") -> list[str] | None:
    flags = PROCESSORS.get(torch.backends.cpu.get_cpu_capability()) if sys.platform == "linux" else None
    if not flags or precision == "float32":
        return flags
    features = Path("/proc/cpuinfo").read_text(encoding="utf-8").split()
    flags = [*flags, "-ftree-vectorize", "-fno-strict-aliasing"]
    if precision == "bf16":  # Intel's processors have the instruction too, but gain nothing by it
        has_it = "-mavx512f" in flags and "avx512_bf16" in features and "AuthenticAMD" in features
        return [*flags, "-DBITS=16", "-mavx512bf16"] if has_it else None
    wide = ["-mavx512bw", "-mavx512vnni"] if "avx512_vnni" in features else ["-mavx512bw"]
    return [*flags, "-DBITS=8", *(wide if "-mavx512f" in flags else [])]


@cache
def library(precision: str = "float32") -> ctypes.CDLL | None:
    """Each `precision` of the products is a build of its own, which an old compiler may fail at."""
    if not (flags := processor_flags(precision)):
        return None
    try:
        with _loading:
            return load(flags)
    except FAILURES as error:
        log.debug("No C kernels: %s %s", error, getattr(error, "stderr", ""))
        return None


def load(processor_flags: list[str]) -> ctypes.CDLL:
    """The kernels, or one of `FAILURES`. A cached file is named by its sources and by its content."""
    flags = [*FLAGS, *processor_flags]
    system = repr([flags, os.getuid(), platform.libc_ver()]).encode()
    stem = f"kernels-{_digest(system + b''.join(source.read_bytes() for source in SOURCES))}"
    content = _cached(stem) or _built(stem, flags)
    try:
        # Load a copy: on a cluster's disk, another node may replace the cached file while it is in use.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            Path(folder, stem).write_bytes(content)
            return ctypes.CDLL(f"{folder}/{stem}")
    except OSError:  # some systems run nothing from their temporary folder
        if _cached(stem) != content:
            raise
        return ctypes.CDLL(str(_cache_file(stem, content)))


def try_compiler(flags: list[str]) -> None:
    """Fail at once, and not after a whole compilation at every start, if OpenMP's library is missing."""
    _compile("#include <math.h>\n#include <string.h>\n", flags)


def _cached(stem: str) -> bytes | None:
    with suppress(*_CACHE_FAILURES):
        for path in cache_folder().glob(f"{stem}-*.so"):
            with suppress(OSError), path.open("rb") as file:
                # The cache may be shared, and what another user has put there is not to be run.
                mine = os.fstat(file.fileno()).st_uid == os.getuid()
                if mine and path == _cache_file(stem, content := file.read()):
                    return content
    return None


def _built(stem: str, flags: list[str]) -> bytes:
    try_compiler(flags)
    # Names in quotes would be sought in the working directory first.
    content = _compile("".join(f"#include <{source.name}>\n" for source in SOURCES), flags)
    with suppress(*_CACHE_FAILURES):
        path = _cache_file(stem, content)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
        path.chmod(0o600)
    return content


def _compile(code: str, flags: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", *flags, "-I", str(FOLDER), "-o", f"{folder}/built", "-xc", "-", "-lm"]
        subprocess.run(command, input=code.encode(), capture_output=True, check=True, timeout=120)
        return Path(folder, "built").read_bytes()


def _cache_file(stem: str, content: bytes) -> Path:
    return cache_folder() / f"{stem}-{_digest(content)}.so"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
