"""A stand-in for CUDA's graphs: a recording on a CPU that obeys the same rules."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from seq2lab.accelerate import graphs
from seq2lab.accelerate.graphs.trace import READS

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
        self.device = device

    def has_room(self):
        return True

    def warm_up(self, run):
        with Reads() as reads:
            return run(), reads.problem

    def capture(self, run):
        with Recording() as recording:
            return run(), recording.replay


class Reads(TorchFunctionMode):
    problem = None

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if (name := getattr(function, "__name__", None)) in READING_METHODS:
            self.problem = f"{name} {READS}"
        return function(*args, **kwargs or {})


class Recording(TorchDispatchMode):
    """Operations, each with the very memory that it read and wrote, and with its numbers as they were."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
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

    def replay(self):
        # As in a CUDA graph, no dispatch mode, autocast or autograd sees the operations again.
        with torch._C._DisableTorchDispatch(), torch.autocast("cpu", enabled=False):
            for operation, args, kwargs, written, with_grad in self.calls:
                with torch.set_grad_enabled(with_grad):  # without it, the LSTM keeps nothing for its backward
                    results = tree_leaves(operation(*args, **kwargs))
                for index, buffer in written.items():
                    buffer.copy_(results[index])


def _memory(tensor):
    return tensor.untyped_storage().data_ptr()
