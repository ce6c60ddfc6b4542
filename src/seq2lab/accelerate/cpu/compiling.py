"""From the C files in this folder to a loaded library. The cache only saves time, and may be unusable."""

import ctypes
import hashlib
import os
import platform
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from seq2lab.atomic import write_atomically
from seq2lab.data.cache import cache_folder

FOLDER = Path(__file__).parent
SOURCES = sorted(FOLDER.glob("*.[ch]"))
FLAGS = [
    *("-O2", "-shared", "-fPIC", "-fopenmp", "-fno-trapping-math", "-ffp-contract=fast", "-mfma"),
    "-Wl,-Bsymbolic",  # a call of `multiply` is to ours, even if another library has that name too
]
FAILURES = (OSError, subprocess.SubprocessError)
_CACHE_FAILURES = (OSError, RuntimeError)  # the second for a user without a home folder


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
