"""What the gradients that the fast paths write out by hand have in common."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def refuse_second_order() -> None:
    """For the top of a `backward`, where gradients are enabled only under `create_graph=True`."""
    if torch.is_grad_enabled():
        raise RuntimeError("seq2lab's fast paths have no second derivatives. Set SEQ2LAB_PLAIN=all.")


class Gather(torch.autograd.Function):
    """Leaves the gradients of `tensors`, which many calls use, to one call of `find`.

    Each of those calls takes this node's empty output, the link, so autograd comes here after them all.
    """

    @staticmethod
    def forward(ctx: Any, find: Callable[[], tuple[Tensor | None, ...]], *tensors: Tensor) -> Tensor:
        ctx.find = find
        ctx.set_materialize_grads(False)
        return tensors[0].new_empty(0)

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.find()
