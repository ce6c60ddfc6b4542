"""How the processes of a run find each other. The waiting is done here, in Python, where Ctrl-C is heard."""

import logging
import os
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torch import distributed

from seq2lab.errors import UserError
from seq2lab.training.launch import Place

log = logging.getLogger(__name__)

WAIT_MINUTES = 10
LOOPBACK = ("127.0.0.1", "localhost")
_LIBUV = sys.platform != "win32"  # torch is built without it there

_meetings: Counter[tuple[str, int]] = Counter()  # the jobs of a multirun meet at one address in turn


@dataclass(frozen=True)
class Meeting:
    name: str  # keeps this job's keys in the store apart from other jobs'
    file: str = ""  # the store, where one process starts all the others: then no port is needed


@contextmanager
def arranged(place: Place) -> Iterator[Meeting]:
    if place.host:
        _meetings[place.host, place.port] += 1
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        yield Meeting(f"seq2lab/{attempt}/{_meetings[place.host, place.port]}")
    else:
        with tempfile.TemporaryDirectory(prefix="seq2lab-", ignore_cleanup_errors=True) as scratch:
            yield Meeting("seq2lab", str(Path(scratch, "store")))


def attend(meeting: Meeting, place: Place, check: Callable[[], None]) -> distributed.Store:
    """The store of the job, once every process has come. `check` raises if one of them never will."""
    deadline = time.monotonic() + 60 * WAIT_MINUTES

    def wait_until(happened: Callable[[], bool]) -> None:
        while not happened():
            check()
            if time.monotonic() > deadline:
                raise UserError(
                    f"The {place.size} processes did not meet in {WAIT_MINUTES} minutes. Check that each "
                    "node runs, can reach MASTER_ADDR and MASTER_PORT, and has a NODE_RANK of its own."
                )
            time.sleep(0.05)

    if place.nodes > 1 and not place.launcher:
        log.info("Waiting for the other nodes at %s:%s.", place.host, place.port)
    shared: distributed.Store
    if meeting.file:
        shared = distributed.FileStore(meeting.file)
    elif place.rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        shared = _server(place.host, place.port)
    else:
        wait_until(lambda: _answers(place.host, place.port))
        shared = distributed.TCPStore(place.host, place.port, use_libuv=_LIBUV)
    store = distributed.PrefixStore(meeting.name, shared)

    shape = f"trainer.devices={place.devices} trainer.num_nodes={place.nodes}"
    if place.rank == 0:
        store.set("shape", shape)
    wait_until(lambda: store.check(["shape"]))
    if (expected := store.get("shape").decode()) != shape:
        raise UserError(f"The first node has {expected}, and this one {shape}. Give them the same.")
    store.set(f"here/{place.rank}", "")
    wait_until(lambda: store.check([f"here/{rank}" for rank in range(place.size)]))
    return store


@cache  # it outlives its job, as another node may come for the next job before this one is ready
def _server(host: str, port: int) -> distributed.Store:
    try:
        # Left to itself, torch listens on every interface.
        listener = socket.create_server((host, port)).detach() if host in LOOPBACK else None
        return distributed.TCPStore(
            host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener, use_libuv=_LIBUV
        )
    except (OSError, distributed.DistError):
        raise UserError(
            f"Cannot listen at {host}:{port}. Choose another MASTER_PORT, and give only one node NODE_RANK=0."
        ) from None


def _answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except socket.gaierror:
        raise UserError(f"There is no host {host!r}. Set MASTER_ADDR to the first node's address.") from None
    except OSError:
        return False
    return True
