"""Ending a search from outside, as a server does when its client has left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_unwanted: ContextVar[Callable[[], bool]] = ContextVar("is_unwanted", default=lambda: False)


class Stopped(Exception):
    """Nobody waits for this search any more."""


@contextmanager
def stop_when(is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Within this, a search in this thread raises `Stopped` at its next step once `is_unwanted()`."""
    token = _is_unwanted.set(is_unwanted)
    try:
        yield
    finally:
        _is_unwanted.reset(token)


def stop_if_unwanted() -> None:
    if _is_unwanted.get()():
        raise Stopped
