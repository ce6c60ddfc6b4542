"""A stand-in for CUDA's graphs: a recording on a CPU that obeys the same rules."""

from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from seq2lab.accelerate.cuda import graphs
from seq2lab.accelerate.cuda.graphs.trace import READS

# On a CPU these reach a tensor's memory without any operation. On a GPU they make the host wait.
READING_METHODS = {"tolist", "numpy", "cpu", "__array__", "__repr__", "data_ptr"}
NOT_RECORDED = "kernels,loss,additive,memory"  # the fast paths that only a CPU has, and a graph cannot hold


def record_graphs(patch):
    """From now on, the CPU has graphs."""
    patch.setitem(graphs.BACKENDS, "cpu", RecordingBackend)
    patch.setenv("SEQ2LAB_PLAIN", NOT_RECORDED)


class RecordingBackend:
    """Has the methods of `CudaBackend`."""

    def __init__(self, device):
        self.device, self.peak = device, 0

    def has_room(self, peak):
        return True

    def warm_up(self, run):
        reads = []

        def noted(method):
            return lambda *given, **options: reads.append(method.__name__) or method(*given, **options)

        with mock.patch.multiple(Tensor, **{name: noted(getattr(Tensor, name)) for name in READING_METHODS}):
            return run(), f"{reads[0]} {READS}" if reads else None

    def capture(self, run):
        with Recording() as recording:
            return run(), recording.replay


class Recording(TorchDispatchMode):
    """Operations, each with the very memory that it read and wrote, and with its numbers as they were."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = [*map(detached, args)], {name: detached(value) for name, value in kwargs.items()}
        result = operation(*args, **kwargs)
        read = {memory(each) for each in tensors([*given[0], *given[1].values()])}
        written = [(n, each.detach()) for n, each in enumerate(tensors(result)) if memory(each) not in read]
        if written or (operation._schema.is_mutable and torch.Tag.inplace_view not in operation.tags):
            self.calls.append((operation, *given, written, torch.is_grad_enabled()))
        return result

    def replay(self):
        # As in a CUDA graph, no dispatch mode, autocast or autograd sees the operations again.
        with torch._C._DisableTorchDispatch(), torch.autocast("cpu", enabled=False), torch.no_grad():
            for operation, args, kwargs, written, with_grad in self.calls:
                torch._C._set_grad_enabled(with_grad)  # without it, the LSTM keeps nothing for its backward
                results = tensors(operation(*args, **kwargs))
                for index, buffer in written:
                    buffer.copy_(results[index])


# torch's pytree does the work of these two as well, and would take most of the tests' time.
def detached(value):
    if isinstance(value, list | tuple):
        return [*map(detached, value)]
    return value.detach() if isinstance(value, Tensor) else value


def tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors(each)]
    return [value] if isinstance(value, Tensor) else []


def memory(tensor):
    return tensor.untyped_storage().data_ptr()
