"""Locks between processes that outlast no owner, however and on whichever machine it dies.

The system releases a file's lock with its process. Some network file systems, such as Lustre mounted without
`flock`, have no such locks. There the owner keeps renewing a lease, which anyone may take once it has lapsed.
"""

import errno
import logging
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0  # all processes that share a folder must agree on it
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def file_lock(path: Path) -> BaseFileLock:
    """The kind of lock that this file system allows, not yet acquired."""
    lock = FileLock(path, fallback_to_soft=False)  # that kind is never freed if its owner dies elsewhere
    try:
        with suppress(Timeout), lock.acquire(timeout=0):
            pass
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        return SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
    return lock


def acquire_unless_in_use(path: Path) -> AbstractContextManager[object]:
    """Raises filelock's Timeout if a living process has the lock."""
    lock = file_lock(path)
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        if not isinstance(lock, SoftFileLease):
            raise
    log.info(f"Waiting {LEASE_SECONDS:.0f} s to see whether another process still uses {path.parent}.")
    return lock.acquire(timeout=1.5 * LEASE_SECONDS, poll_interval=LEASE_SECONDS / 60)
