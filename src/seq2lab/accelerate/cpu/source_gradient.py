"""The gradient of a long source's states and keys on a CPU, in one product over all the decoder's steps.

Step by step, autograd writes a tensor [B,S,D] for each product and adds it to the others. For a document or
a picture, that takes longer than the products themselves.
"""

from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from seq2lab.accelerate.agreement import FastPath, is_watched
from seq2lab.accelerate.gradients import Gather, refuse_second_order
from seq2lab.models.attention import Attention, Memory
from seq2lab.models.encoders import Encoded

SHORTEST = 48  # source positions, from which on it pays
_PRODUCTS = (Tensor.__matmul__, Tensor.matmul, torch.matmul)

Calls = dict[int, tuple[Tensor, Tensor]]  # each product's left factor and gradient


class GatheringAttention(Attention):
    """Its equations are untouched: only their products with the memory are computed in another way."""

    def remember(self, encoded: Encoded) -> Memory:
        memory = super().remember(encoded)
        states, keys = memory.states, memory.keys
        if (
            type(memory) is not Memory
            or not (states.is_cpu and states.requires_grad)
            or states.shape[1] < SHORTEST
            or is_watched(self)
        ):
            return memory
        return memory._replace(states=states.as_subclass(_Factor), keys=keys.as_subclass(_Factor))


class _Factor(Tensor):
    """An ordinary tensor, except as the right factor of a product [B,Q,K] @ [B,K,N]."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if func in _PRODUCTS and not kwargs and _can_gather(*args):
                left, right = args
                return _Product.apply(left, right.detach(), *right.gathering)
            if func == Tensor.mT.__get__ and torch.is_grad_enabled():  # type: ignore[attr-defined]
                return args[0].transposed
            return func(*args, **(kwargs or {}))

    @cached_property
    def transposed(self) -> Tensor:
        return self.transpose(-2, -1).as_subclass(_Factor)

    @cached_property
    def gathering(self) -> tuple[Tensor, Calls]:
        calls: Calls = {}
        return Gather.apply(partial(_gradient_of_right, calls), self), calls


def _can_gather(left: Any, right: Any) -> bool:
    is_plain = type(left) is Tensor and isinstance(right, _Factor) and not torch.is_autocast_enabled("cpu")
    fits = is_plain and left.dim() == right.dim() == 3 and len(left) == len(right)
    return fits and torch.is_grad_enabled() and right.requires_grad


class _Product(torch.autograd.Function):
    """It leaves the gradient of `right` to `Gather`, whose output `link` is."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, link: Tensor, calls: Calls) -> Tensor:
        ctx.calls = calls
        ctx.save_for_backward(left, right)
        return left @ right

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_order()
        left, right = ctx.saved_tensors
        ctx.calls[id(ctx)] = left, gradient
        return gradient @ right.mT, None, None, None


def _gradient_of_right(calls: Calls) -> tuple[Tensor]:
    lefts, gradients = (torch.cat(each, 1) for each in zip(*calls.values(), strict=True))
    calls.clear()
    return (lefts.mT @ gradients,)


MEMORY = FastPath("memory", Attention, GatheringAttention)
