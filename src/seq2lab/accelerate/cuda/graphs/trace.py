"""What a function does in one call, and whether a graph could do the same."""

import random
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from seq2lab.accelerate.reuse import nothing_reused

T = TypeVar("T")

aten = torch.ops.aten
READS = "reads a tensor's value on the host"
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_COPYING = {aten._to_copy, aten.copy_}


class CallTrace(TorchDispatchMode):
    """Two calls with the same `signature` ran the same operations, on the same shapes and Python numbers."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.signature = 0
        self.problem: str | None = None  # the first thing that a graph cannot hold

    def run(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        before = _python_generators()
        with _without_caches(), self:
            result = function(*arguments)
        if _python_generators() != before:
            self.problem = self.problem or "it draws random numbers with Python or NumPy, and not with torch"
        return result

    def note(self, problem: str | None) -> None:
        if problem and not self.problem:
            libraries = str(Path(torch.__file__).parent), str(Path(__file__).parent)
            frames = [each for each in traceback.extract_stack() if not each.filename.startswith(libraries)]
            place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else "the backward pass"
            self.problem = f"{place} {problem}"

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **kwargs or {})
        given = _flat([*args, *kwargs.values()] if kwargs else args)
        if _may_be_a_problem(operation):
            self.note(self._problem(operation, given, _flat([result])))
            if operation is aten.lift_fresh.default and not self.problem:
                given.append(result.item())
        self.signature = hash((self.signature, id(operation), *map(_described, given)))
        return result

    def _problem(self, operation: Any, given: list[Any], results: list[Any]) -> str | None:
        name, tags = operation.overloadpacket, operation.tags
        tensors = [each for each in given if isinstance(each, Tensor)]
        devices = {each.device.type for each in results if isinstance(each, Tensor)}
        if torch.Tag.data_dependent_output in tags or name is aten.is_nonzero:
            return READS
        if name in _INDEXING:
            indices = tensors[1:] if name is aten.index else tensors[1:-1]
            return "indexes with a mask" if any(each.dtype == torch.bool for each in indices) else None
        if torch.Tag.dynamic_output_shape in tags and name is not aten.one_hot:
            return f"calls {name.__name__}, whose shape depends on values"
        if name is aten.lift_fresh:  # one number on the host is an argument of a kernel, like any other
            return None if tensors[0].is_cpu and not tensors[0].dim() else "makes a tensor of Python's data"
        if name in _COPYING:
            if len(devices | {each.device.type for each in tensors}) == 1:
                return None
            return READS if devices == {"cpu"} else "copies from the host to the device"
        if any(isinstance(each, torch.Generator) for each in given):
            return "draws from a generator of its own"
        return "draws random numbers on the host" if devices and self.device.type not in devices else None


@contextmanager
def _without_caches() -> Iterator[None]:
    """A graph would go on using what was cast or derived from the weights before its capture."""
    caches = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with nothing_reused():
            yield
    finally:
        torch.set_autocast_cache_enabled(caches)


@cache
def _may_be_a_problem(operation: Any) -> bool:
    tags = {
        torch.Tag.data_dependent_output,
        torch.Tag.dynamic_output_shape,
        torch.Tag.nondeterministic_seeded,
    }
    names = {*_INDEXING, *_COPYING, aten.is_nonzero, aten.lift_fresh}
    return operation.overloadpacket in names or not tags.isdisjoint(operation.tags)


def _flat(values: Iterable[Any]) -> list[Any]:
    """No operation takes or gives a list of lists."""
    return [each for value in values for each in (value if isinstance(value, list | tuple) else (value,))]


def _described(argument: Any) -> Any:
    if isinstance(argument, Tensor):
        return argument.shape
    # Other objects, such as the storage that cuDNN's RNNs pass, may be too large to spell out.
    return repr(argument) if isinstance(argument, int | float | str | torch.dtype) else type(argument)


def _python_generators() -> tuple[Any, ...]:
    _, keys, *position = np.random.get_state()
    return random.getstate(), np.asarray(keys).tobytes(), position
