"""Capturing and replaying: CUDA's graphs, and a recording on a CPU that obeys the same rules.

`warm_up` and `capture` each have the effects of one call of `run`.
"""

import gc
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

T = TypeVar("T")

MEMORY_SHARE = 0.25  # of a GPU. Once a function's graphs hold this much, no further shape is captured.


class CaptureFailed(Exception):
    """None of the function's kernels has run."""


class CudaBackend:
    """The graphs of one function never run at once, so they share one pool of memory."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)  # CUDA cannot capture on the default stream
        self.pool = torch.cuda.graph_pool_handle()
        self.bytes_left = MEMORY_SHARE * torch.cuda.get_device_properties(device).total_memory

    def has_room(self) -> bool:
        return self.bytes_left > 0

    def warm_up(self, run: Callable[[], T]) -> tuple[T, str | None]:
        """Libraries set themselves up for the stream and the shape. Also says if the host had to wait."""
        usual, debug_mode = torch.cuda.current_stream(self.device), torch.cuda.get_sync_debug_mode()
        self.stream.wait_stream(usual)
        with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(self.stream):
            warnings.filterwarnings("always", ".*synchronizing CUDA operation")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = run()
            finally:
                torch.cuda.set_sync_debug_mode(debug_mode)
                usual.wait_stream(self.stream)
        waits = [each for each in caught if "synchronizing CUDA operation" in str(each.message)]
        return result, f"{waits[0].filename}:{waits[0].lineno} waits for the GPU" if waits else None

    def capture(self, run: Callable[[], T]) -> tuple[T, Callable[[], None]]:
        graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # collecting an older graph would spoil the capture
        try:
            # The outer block restores the stream, which torch.cuda.graph leaves set if the capture fails.
            with (
                torch.cuda.stream(self.stream),
                torch.cuda.graph(graph, self.pool, self.stream, "thread_local"),
            ):
                before = torch.cuda.memory_reserved(self.device)
                outputs = run()
        except RuntimeError as error:
            # The random generator refuses eager work until some capture has ended well.
            with torch.cuda.stream(self.stream), torch.cuda.graph(torch.cuda.CUDAGraph(), stream=self.stream):
                torch.zeros(1, device=self.device)
            raise CaptureFailed(str(error.__context__ or error).partition("\n")[0]) from error
        finally:
            if collects:
                gc.enable()
        self.bytes_left -= torch.cuda.memory_reserved(self.device) - before
        graph.replay()  # a capture only notes the kernels
        return outputs, graph.replay


class CpuBackend:
    """Stands in for CUDA in the tests."""

    def has_room(self) -> bool:
        return True

    def warm_up(self, run: Callable[[], T]) -> tuple[T, str | None]:
        return run(), None

    def capture(self, run: Callable[[], T]) -> tuple[T, Callable[[], None]]:
        with Recording() as recording:
            return run(), recording.replay


class Recording(TorchDispatchMode):
    """Operations, each with the very memory that it read and wrote, and with its numbers as they were."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, ...]] = []

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        result = operation(*args, **kwargs or {})
        read = {_memory(each) for each in tree_leaves(given) if isinstance(each, Tensor)}
        written = {
            index: each.detach()
            for index, each in enumerate(tree_leaves(result))
            if isinstance(each, Tensor) and _memory(each) not in read
        }
        if written or (operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags):
            self.calls.append((operation, *given, written, torch.is_grad_enabled()))
        return result

    def replay(self) -> None:
        # As in a CUDA graph, no dispatch mode, autocast or autograd sees the operations again.
        with torch._C._DisableTorchDispatch(), torch.autocast("cpu", enabled=False):
            for operation, args, kwargs, written, with_grad in self.calls:
                with torch.set_grad_enabled(with_grad):  # without it, the LSTM keeps nothing for its backward
                    results = tree_leaves(operation(*args, **kwargs))
                for index, buffer in written.items():
                    buffer.copy_(results[index])


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
