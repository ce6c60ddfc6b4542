"""Keeping freed memory for the next step.

glibc hands large blocks back to the system as soon as they are freed, so every step would fault its
tensors' pages in anew. Other C libraries are left as they are.
"""

import ctypes
import platform

from seq2lab.tricks import uses

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for its settings


def keep_freed_memory() -> None:
    """This changes the whole process, so only the commands call it."""
    if uses("heap") and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 256 * 2**20)
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
