"""Counting the operations that the host asks of a device."""

from collections import Counter

from torch.utils._python_dispatch import TorchDispatchMode


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.calls[operation] += 1
        return operation(*args, **kwargs or {})

    @property
    def kernels(self):
        """Views and bare allocations launch none."""
        free = ("_unsafe_view", "empty", "new_empty")
        return sum(
            n for each, n in self.calls.items() if not each.is_view and not each.__name__.startswith(free)
        )
