"""A function of tensors, captured as a graph once for each shape of its arguments, and then replayed.

A replay runs the same kernels on the same memory, and none of the function's Python. So a function whose
Python matters, because it reads a value or its state changes, is found out and runs eagerly instead.
"""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only

from seq2lab.accelerate.cuda.graphs.backends import CaptureFailed, CudaBackend
from seq2lab.accelerate.cuda.graphs.python_state import PythonState
from seq2lab.accelerate.cuda.graphs.trace import CallTrace

log = logging.getLogger(__name__)

T = TypeVar("T")

BACKENDS = {"cuda": CudaBackend}  # by the type of device
MOST_GRAPHS = 256  # of one function. Further shapes run eagerly.
# A capture costs many calls. So after the first graphs, a shape must show that it is not rare.
FIRST_GRAPHS, CALLS_OF_A_RARE_SHAPE = 64, 3
_CONSTANTS = (type(None), bool, int, float, str)


def padded_size(size: int) -> int:
    """The next of 4, 8, ... 32, 40, 48, 56, 64, 80, ...: four sizes to each doubling, so shapes are few."""
    step = max(4, 2 ** ((size - 1).bit_length() - 3))
    return -(-size // step) * step


class Graph(NamedTuple):
    """`replay` reads `inputs` and overwrites `outputs`."""

    inputs: list[list[Tensor]]  # by type
    replay: Callable[[], None]
    outputs: Any


class Graphs(Generic[T]):
    """Calls `function`, as a graph where it can. Every call has the effects of exactly one eager call.

    The arguments and the result are tensors on `device`, and constants, in any tuples, lists and dicts.
    Each value of a constant has a graph of its own. The result is the caller's to keep. The function gets
    copies of the tensors, or the tensors themselves; if it changes one, it must return it.

    `uses` are the modules and optimizers that the function uses. Their tensors may change in place. Once
    anything else about them changes, all calls are eager, and one line that begins with `name` says why.
    """

    def __init__(self, function: Callable[..., T], device: torch.device, name: str, uses: Sequence[Any]):
        self.function, self.device, self.name, self.uses = function, device, name, uses
        self.why_eager: str | None = None
        self.replays = 0
        self._graphs: dict[Hashable, Graph] = {}
        self._warmed: dict[Hashable, tuple[int, int]] = {}  # a shape's signature and peak of memory
        self._calls: Counter[Hashable] = Counter()
        self._has_been_full = False
        self._state: PythonState | None = None
        if device.type in BACKENDS:
            self._backend = BACKENDS[device.type](device)
        else:
            self.give_up(f"CUDA graphs need an NVIDIA GPU, and the device is {device}")

    def __len__(self) -> int:
        return len(self._graphs)

    def __call__(self, *arguments: Any) -> T:
        leaves, structure = tree_flatten(arguments)
        self.give_up(_unknown_object(leaves))
        self.check_state()
        if self.why_eager:
            return self.function(*arguments)
        shapes = ((each.shape, each.dtype) if isinstance(each, Tensor) else each for each in leaves)
        key = (str(structure), *shapes, *_modes(self.device))
        if graph := self._graphs.get(key):
            for buffers, given in zip(graph.inputs, _by_type(leaves), strict=True):
                torch._foreach_copy_(buffers, given)
            graph.replay()
            self.replays += 1
            return _copy(graph.outputs)
        try:
            if not self._admits(key):
                return self.function(*arguments)
            return self._capture(key, arguments) if key in self._warmed else self._warm_up(key, arguments)
        except torch.OutOfMemoryError:
            if not self._graphs:
                raise
        self.give_up("a larger batch needs the memory that they held")
        return self.function(*arguments)

    def give_up(self, reason: str | None) -> None:
        """Given a reason, free the graphs and run eagerly from now on."""
        if reason and not self.why_eager:
            log.warning("%s runs eagerly, without graphs: %s.", self.name, reason)
            self.why_eager, self._state = reason, None
            self._graphs.clear()

    def check_state(self) -> None:
        """Give up if the Python state of `uses` has changed. Each call does this first."""
        if self._state:
            self.give_up(self._state.change())

    def _admits(self, key: Hashable) -> bool:
        """Whether this shape is to get a graph."""
        self._calls[key] += 1
        if len(self) < MOST_GRAPHS and self._backend.has_room(self._warmed.get(key, (0, 0))[1]):
            return len(self) < FIRST_GRAPHS or self._calls[key] > CALLS_OF_A_RARE_SHAPE
        if not self._has_been_full:
            log.info("%s has %d graphs, and runs the shapes that do not fit eagerly.", self.name, len(self))
        self._has_been_full = True
        return False

    def _warm_up(self, key: Hashable, arguments: tuple[Any, ...]) -> T:
        """An eager call, which shows whether a capture would fail before one is tried."""
        trace = CallTrace(self.device)
        result, problem = self._backend.warm_up(partial(trace.run, self.function, _copy(arguments)))
        if self.why_eager:  # the function itself has given up
            return result
        if self._state is None:  # the first call of all may set things up, such as an optimizer's moments
            self._state = PythonState(self.uses, self.device)
            self.give_up(self._state.obstacle)
        else:
            self._warmed[key] = trace.signature, self._backend.peak
            self.give_up(trace.problem or problem or _unknown_object(tree_leaves(result)))
        return result

    def _capture(self, key: Hashable, arguments: tuple[Any, ...]) -> T:
        trace, inputs = CallTrace(self.device), _copy(arguments)
        try:
            outputs, replay = self._backend.capture(partial(trace.run, self.function, inputs))
        except CaptureFailed as failure:
            self.give_up(f"the capture failed ({failure})")
            return self.function(*arguments)
        self._graphs[key] = Graph(_by_type(tree_leaves(inputs)), replay, outputs)
        result = _copy(outputs)
        self.give_up(trace.problem)
        self.check_state()
        if trace.signature != self._warmed.pop(key)[0]:
            self.give_up("its operations differ from one call to the next")
        return result


def _modes(device: torch.device) -> tuple[Any, ...]:
    precision = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
    return precision, torch.is_grad_enabled(), torch.is_inference_mode_enabled()


def _unknown_object(leaves: list[Any]) -> str | None:
    unknown = [type(each).__name__ for each in leaves if not isinstance(each, (Tensor, *_CONSTANTS))]
    return f"it hands on a {unknown[0]}, where a graph takes only tensors in tuples" if unknown else None


def _by_type(leaves: list[Any]) -> list[list[Tensor]]:
    """The tensors in groups that one kernel can copy."""
    groups: dict[torch.dtype, list[Tensor]] = {}
    for each in leaves:
        if isinstance(each, Tensor):
            groups.setdefault(each.dtype, []).append(each)
    return list(groups.values())


def _copy(tree: T) -> T:
    return tree_map_only(Tensor, lambda tensor: tensor.clone(memory_format=torch.contiguous_format), tree)
