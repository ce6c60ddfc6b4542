"""The calls to CUDA. `warm_up` and `capture` each have the effects of one call of `run`."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch

T = TypeVar("T")

MEMORY_SHARE = 0.25  # of a GPU. Once a function's graphs hold this much, no further shape is captured.
WAITS = "called a synchronizing CUDA operation"  # torch's warning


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
        usual = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(usual)
        try:
            with torch.cuda.stream(self.stream), _waits_noted() as waits:
                result = run()
        finally:
            usual.wait_stream(self.stream)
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
        self.bytes_left -= torch.cuda.memory_reserved(self.device) - before
        graph.replay()  # a capture only notes the kernels
        return outputs, graph.replay

    def _recover(self) -> None:
        """After a failed capture, the random generator refuses eager work until another has ended well."""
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
