"""The calls to CUDA. `warm_up` and `capture` each have the effects of one call of `run`."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

import torch

from seq2lab.core.gpus import free_bytes

T = TypeVar("T")

MEMORY_SHARE = 0.25  # of a GPU: the most that a function's graphs may hold
WAITS = "called a synchronizing CUDA operation"  # torch's warning


class CaptureFailed(Exception):
    """None of the function's kernels has run."""


class CudaBackend:
    """The graphs of one function never run at once, so they share one pool of memory.

    Eager work cannot use that pool, so it must leave room for the largest call of any function.
    """

    _live: ClassVar["WeakSet[CudaBackend]"] = WeakSet()

    def __init__(self, device: torch.device) -> None:
        self.device, self.pool = device, torch.cuda.graph_pool_handle()
        # CUDA cannot capture on the default stream. torch hands out the same 32 others in turn, and freeing
        # a graph takes cuBLAS's workspace from all the graphs of its stream.
        taken = {each.stream for each in self._live}
        streams = (torch.cuda.Stream(device) for _ in range(1 + len(taken)))
        self.stream: Any = next((each for each in streams if each not in taken), None)
        self.most_bytes = MEMORY_SHARE * torch.cuda.get_device_properties(device).total_memory
        self.held = self.peak = self.greatest_peak = 0  # bytes; `peak` is that of the last warm-up
        self._live.add(self)

    def has_room(self, peak: int) -> bool:
        return self.stream is not None and self.held + peak <= self.most_bytes

    def warm_up(self, run: Callable[[], T]) -> tuple[T, str | None]:
        """Libraries set themselves up for the stream and the shape. Also says if the host had to wait."""
        usual = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(usual)
        torch.cuda.reset_peak_memory_stats(self.device)
        try:
            with torch.cuda.stream(self.stream), _waits_noted() as waits:
                result = run()
        finally:
            usual.wait_stream(self.stream)
        self.peak = torch.cuda.max_memory_allocated(self.device) - torch.cuda.memory_allocated(self.device)
        self.greatest_peak = max(self.greatest_peak, self.peak)
        for_eager_work = max(each.greatest_peak for each in self._live)
        self.most_bytes = min(self.most_bytes, free_bytes(self.device) - for_eager_work)
        return result, f"{waits[0]} waits for the GPU" if waits else None

    def capture(self, run: Callable[[], T]) -> tuple[T, Callable[[], None]]:
        graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
        modes = torch.inference_mode(torch.is_inference_mode_enabled()), torch.is_grad_enabled()
        # Garbage may hold autograd nodes of another stream, or older graphs. Freeing one of those would
        # spoil this capture or, later, take cuBLAS's workspace from under this graph.
        gc.collect()
        gc.disable()
        # Inference mode would leave the random generator with tensors that no training graph may change.
        # The stream is set here too, because torch.cuda.graph does not restore it after a failure.
        with torch.inference_mode(False), torch.cuda.stream(self.stream):
            try:
                with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                    before = torch.cuda.memory_reserved(self.device)
                    with modes[0], torch.set_grad_enabled(modes[1]):
                        outputs = run()
            except RuntimeError as error:
                self._recover()
                raise CaptureFailed(str(error.__context__ or error).partition("\n")[0]) from error
            finally:
                if collects:
                    gc.enable()
        self.held += torch.cuda.memory_reserved(self.device) - before
        graph.replay()  # a capture only notes the kernels
        return outputs, graph.replay

    def _recover(self) -> None:
        """After a failed capture, the allocator still serves the graph, and so frees no memory.

        The random generator refuses eager work until another capture has ended well.
        """
        calls, pool = vars(torch._C), (self.stream.device_index, self.pool)
        with suppress(RuntimeError):  # if torch has ended the capture, the graph frees its own share
            (calls.get("_cuda_endAllocateToPool") or calls["_cuda_endAllocateCurrentStreamToPool"])(*pool)
            calls["_cuda_releasePool"](*pool)
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(capture_error_mode="thread_local")
        torch.zeros(1, device=self.device)
        graph.capture_end()


@contextmanager
def _waits_noted() -> Iterator[list[str]]:
    """The lines of code at which the host waits for the GPU. Other warnings are shown as usual."""
    places, show, mode = [], warnings.showwarning, torch.cuda.get_sync_debug_mode()

    def note(message: Any, category: Any, filename: str, line: int, *rest: Any) -> None:
        if WAITS in str(message):
            places.append(f"{Path(filename).name}:{line}")
        else:
            show(message, category, filename, line, *rest)

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        warnings.filterwarnings("always", f".*{WAITS}")
        warnings.showwarning = note  # type: ignore[assignment]
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode(mode)
