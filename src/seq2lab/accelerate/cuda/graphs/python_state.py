"""The Python values that modules can read. A graph would keep using each as it was at the capture."""

import logging
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import is_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "lightning", "transformers"} - {"__main__"}
_PLAIN = (type(None), bool, int, float, str, bytes)
_PICKLED = (np.ndarray, np.random.Generator, np.random.RandomState, random.Random, bytearray)
_HOOKS = (
    *("forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks"),
    *("post_accumulate_grad_hooks", "step_pre_hooks", "step_post_hooks"),
)


class PythonState:
    """Follows attributes, containers, classes, and the globals and closures of their methods.

    The search is made once. After that, `change` only compares, which is quick enough for every step.
    """

    def __init__(self, roots: Iterable[Any], device: torch.device) -> None:
        self.device = device
        # Without a backward pass, a tensor's gradient is none of a graph's concern.
        self._facts = _addresses if torch.is_grad_enabled() else Tensor.data_ptr
        self.obstacle: str | None = None  # a hook, or state that cannot be watched
        # Each place has a name, its present values, and the values that it had.
        self._containers: list[tuple[str, Any, list[Any]]] = []
        self._readers: list[tuple[str, Callable[[], Any], Any]] = []
        self._tensors: list[tuple[str, Tensor, Any]] = []
        hooks = {name: each for name, each in vars(nn.modules.module).items() if name.endswith(_HOOKS)}
        waiting = [*hooks.items(), *((type(root).__name__, root) for root in roots)][::-1]
        seen: dict[int, Any] = {}
        while waiting:
            name, value = waiting.pop()
            if not isinstance(value, (*_PLAIN, logging.Logger, ModuleType)) and id(value) not in seen:
                seen[id(value)] = value
                waiting.extend(self._watch(name, value))
        self._live = [values for _, values, _ in self._containers]
        self._all = list(chain.from_iterable(self._live))

    def change(self) -> str | None:
        """Names something that is no longer as it was."""
        now = list(chain.from_iterable(self._live))
        if len(now) != len(self._all) or not all(map(is_, now, self._all)):
            for name, values, old in self._containers:
                if len(values) != len(old) or not all(map(_same, values, old)):
                    return f"the Python state of {name} changes"
        changed = [
            f"the memory or the gradient of {name}"
            for name, tensor, old in self._tensors
            if self._facts(tensor) != old
        ]
        changed += [name for name, read, old in self._readers if not _same(read(), old)]
        return f"{changed[0]} changes" if changed else None

    def _watch(self, name: str, value: Any) -> Iterable[tuple[str, Any]]:
        """Note `value` as it is now. Gives what it leads to."""
        if name.endswith(_HOOKS) and value:
            self.obstacle = self.obstacle or f"{name.partition('.')[0]} has a hook"
        if isinstance(value, Iterator) or (isinstance(value, Tensor) and value.layout != torch.strided):
            kind = "a sparse tensor" if isinstance(value, Tensor) else "an iterator"
            self.obstacle = self.obstacle or f"{name} is {kind}, whose state cannot be watched"
            return []
        if isinstance(value, Tensor):
            self._tensors.append((name.replace("._parameters", ""), value, self._facts(value)))
            if value.device.type != self.device.type:  # a graph holds the value of a number on the host
                self._read(name, lambda: None if value.dim() else value.item())
            return [(f"{name}._{kind}", getattr(value, f"_{kind}", None)) for kind in _HOOKS]
        if isinstance(value, _PICKLED):
            self._read(name, partial(pickle.dumps, value))
            return []
        if isinstance(value, dict):
            self._containers.append((name, value.values(), list(value.values())))
            return [(f"{name}.{key}" if isinstance(key, str) else name, each) for key, each in value.items()]
        if isinstance(value, list | tuple | set | deque):
            self._containers.append((name, value, list(value)))
            return [(name, each) for each in value]
        if isinstance(value, FunctionType):
            return [] if _is_library(value.__module__) else list(self._variables(value))
        if isinstance(value, MethodType | staticmethod | classmethod | property | partial):
            parts = ("__func__", "__self__", "fget", "func", "args", "keywords")
            return [(name, getattr(value, part, None)) for part in parts]
        if isinstance(value, type):
            own = [each for each in value.__mro__ if not _is_library(each.__module__)]
            self._containers += [
                (each.__name__, vars(each).values(), list(vars(each).values())) for each in own
            ]
            members = [(each.__name__, *item) for each in own for item in vars(each).items()]
            return [(f"{kind}.{key}", member) for kind, key, member in members if _can_matter(key)]
        name = type(value).__name__ if isinstance(value, nn.Module) else name
        for slot in getattr(type(value), "__slots__", ()):
            self._read(f"{name}.{slot}", partial(getattr, value, slot, None))
        return [(name, getattr(value, "__dict__", None)), (name, type(value))]

    def _variables(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        """The globals that a function names, also in modules that it names, and its closure."""
        names = set(_names(function.__code__))
        named = [function.__globals__.get(name) for name in names]
        modules = [each for each in named if isinstance(each, ModuleType) and not _is_library(each.__name__)]
        for variables in (function.__globals__, *map(vars, modules)):
            for name in names & variables.keys():
                if not isinstance(variables[name], ModuleType | FunctionType | type):
                    self._read(name, partial(variables.get, name))
                yield name, variables[name]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":
                yield name, self._read(name, partial(_contents, cell))
        yield function.__name__, function.__defaults__

    def _read(self, name: str, read: Callable[[], Any]) -> Any:
        self._readers.append((name, read, read()))
        return self._readers[-1][2]


def _addresses(tensor: Tensor) -> Any:
    """A graph holds the addresses of a tensor and of its gradient. Their contents may change."""
    if not (tensor.requires_grad and tensor.is_leaf):
        return tensor.data_ptr()
    gradient, has_hooks = tensor.grad, bool(tensor._backward_hooks or tensor._post_accumulate_grad_hooks)
    return tensor.data_ptr(), None if gradient is None else gradient.data_ptr(), has_hooks


def _same(new: Any, old: Any) -> bool:
    if new is old:
        return True
    if isinstance(old, tuple) and isinstance(new, tuple):
        return len(new) == len(old) and all(map(_same, new, old))
    return type(new) is type(old) and isinstance(old, _PLAIN) and new == old


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has no value yet
        return None


def _can_matter(member: str) -> bool:
    """Constructors have run, and the likes of `__annotations__` are Python's own."""
    return member in ("__call__", "__getitem__") or not member.startswith("__")


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES
