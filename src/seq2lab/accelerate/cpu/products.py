"""Matrix products by a weight that is cast and laid out for them once.

On a CPU, torch's products rearrange the weight at every call, which in the time loop takes a third of
their time.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2lab.accelerate.cpu import kernels

WIDEST_PANEL = 32  # see products.c

_in_bfloat16 = ContextVar("in_bfloat16", default=False)


@contextmanager
def products_in_bfloat16() -> Iterator[None]:
    """Mixed precision for a CPU: large products in bfloat16, if it has that type, and the rest in float32.

    torch's autocast would also convert the many small products of attention, which makes them slower.
    """
    token = _in_bfloat16.set(torch.cpu._is_avx512_bf16_supported())
    try:
        yield
    finally:
        _in_bfloat16.reset(token)


def under_autocast(tensor: Tensor) -> bool:
    device = tensor.device.type
    return device != "meta" and torch.is_autocast_enabled(device) and tensor.dtype is not torch.float64


def working_copy(weight: Tensor) -> Tensor:
    """`weight` in the type in which to multiply by it."""
    if under_autocast(weight):
        return weight.detach().to(torch.get_autocast_dtype(weight.device.type))
    return weight.detach().to(torch.bfloat16 if _in_bfloat16.get() else weight.dtype)


def precision_of(layer: nn.Module) -> str:
    """As `set_precision` left it. A gradient is always that of float32."""
    return "float32" if torch.is_grad_enabled() else vars(layer).get("precision", "float32")


class Factor:
    """x → x Wᵀ + b for a `weight` [N,K] and a `bias` [N], in the weight's type and without a gradient.

    With another `precision`, the kernel rounds x and W to that, and its sums are float32 again.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None, precision: str = "float32") -> None:
        self.precision, self.is_rounded = precision, precision != "float32"
        self.weight = weight = weight.detach().contiguous() if self.is_rounded else weight.detach()
        self.columns, self.depth = weight.shape
        self.bias = None if bias is None else bias.detach().to(weight.dtype).contiguous()
        self.panels = None
        fits = self.bias is None or (self.bias.shape == (self.columns,) and self.bias.is_cpu)
        if fits and kernels.can_handle(weight):
            self.start = weight.new_zeros(self.columns) if self.bias is None else self.bias
            self.panels = weight.new_empty((self.columns + WIDEST_PANEL) * (self.depth + 2 * self.is_rounded))
            layout = *weight.T.stride(), self.depth, self.columns
            kernels.call("pack", weight, *layout, self.panels, precision=precision)

    def __call__(self, inputs: Tensor, onto: Tensor | None = None) -> Tensor:
        """The product [M,N] of `inputs` [M,K]. Given `onto`, it is added to that in place, without b."""
        if inputs.dtype is not self.weight.dtype:
            inputs = inputs.to(self.weight.dtype)
        rows, depth = inputs.shape
        fits = inputs.is_cpu and depth == self.depth and (onto is None or self._can_write(onto, rows))
        if self.panels is None or not fits:  # torch will say what is wrong, if anything is
            if onto is not None and onto.dtype is inputs.dtype:
                return onto.addmm_(inputs.detach(), self.weight.T)
            product = functional.linear(inputs.detach(), self.weight, self.bias if onto is None else None)
            return product if onto is None else onto.add_(product)
        transposed = not (inputs.is_contiguous() or self.is_rounded) and inputs.T.is_contiguous()
        inputs = inputs if transposed else inputs.contiguous()
        result = inputs.new_empty(rows, self.columns) if onto is None else onto
        start = (self.start, 0) if onto is None else (onto, self.columns)
        given = inputs, transposed, self.panels, *start, result, rows, depth, self.columns
        kernels.call("multiply", *given, precision=self.precision)
        return result

    def _can_write(self, onto: Tensor, rows: int) -> bool:
        dense = onto.shape == (rows, self.columns) and onto.is_contiguous()
        return dense and onto.is_cpu and onto.dtype is torch.float32


def weight_gradient(inputs: Tensor, gradient: Tensor, onto: Tensor | None = None) -> Tensor:
    """`gradient`ᵀ [N,M] times `inputs` [M,K], multiplied in the gradient's type."""
    return Factor(inputs.to(gradient.dtype).T)(gradient.T, onto)
