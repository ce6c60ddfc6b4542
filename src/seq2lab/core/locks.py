"""Locks between processes that outlast no owner, however and on whichever machine it dies.

The system releases a file's lock with its process. Some network file systems, such as Lustre mounted without
`flock`, have no such locks. There the owner keeps renewing a lease, which anyone may take once it has lapsed.
"""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from seq2lab.errors import UserError

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0  # all processes that share a folder must agree on it
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_leases: dict[SoftFileLease, str | None] = {}  # those that this process holds on folders, with their tokens


class Busy(UserError):
    """Another process is using the folder."""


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


@contextmanager
def exclusively(path: Path, if_taken: UserError) -> Iterator[None]:
    """Hold the lock at `path`, or raise `if_taken` if a living process has it."""
    lock = file_lock(path)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    if not lock.is_locked and isinstance(lock, SoftFileLease):
        log.info(f"Waiting {LEASE_SECONDS:.0f} s to see whether another process still uses {path.parent}.")
        with suppress(Timeout):
            lock.acquire(timeout=1.5 * LEASE_SECONDS, poll_interval=LEASE_SECONDS / 60)
    if not lock.is_locked:
        raise if_taken
    if isinstance(lock, SoftFileLease):
        _leases[lock] = lock.token
    try:
        yield
    finally:
        if isinstance(lock, SoftFileLease):
            del _leases[lock]
        lock.release()


def refuse_if_lease_lost() -> None:
    """Call this before a write. While this process was suspended, another may have taken over its folder."""
    for lease, token in list(_leases.items()):
        if not (owner := lease.owner) or owner.token != token:
            raise Busy(
                f"This process has lost its lock on {Path(lease.lock_file).parent}, perhaps while it was "
                "suspended. It stops, and leaves the folder to the process that has taken over."
            )
