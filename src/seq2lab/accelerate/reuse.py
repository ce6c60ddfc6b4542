"""What the fast paths derive from the weights, kept for as long as those do not change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from torch import nn

from seq2lab.core import fast_paths

T = TypeVar("T")

_kept: ContextVar[dict[nn.Module, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def weights_reused() -> Iterator[None]:
    """No weight may change in this block, and at most one backward pass may follow it.

    A block within another shares what that one keeps.
    """
    outer = _kept.get()
    token = _kept.set({} if outer is None and fast_paths.enabled("reuse") else outer)
    try:
        yield
    finally:
        _kept.reset(token)


@contextmanager
def nothing_reused() -> Iterator[None]:
    """Sets aside what an outer block of `weights_reused` keeps."""
    token = _kept.set(None)
    try:
        yield
    finally:
        _kept.reset(token)


def reused(module: nn.Module, derive: Callable[[], T]) -> T:
    """What `derive` gives: once for `module` in a block of `weights_reused`, and else at every call."""
    kept = _kept.get()
    if kept is None:
        return derive()
    if module not in kept:
        kept[module] = derive()
    return kept[module]
