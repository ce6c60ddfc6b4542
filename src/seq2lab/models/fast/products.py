"""Matrix products on a CPU through oneDNN, which ships inside torch.

torch's float32 products go to MKL, which leaves AVX-512 unused on AMD processors and rearranges the
weights anew at every call. oneDNN does neither.
"""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor
from torch.nn import functional

AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine().lower() in ("x86_64", "amd64")
FEWEST_ROWS = 32  # with fewer, calling oneDNN costs more than it saves
_ONE_BY_ONE = ([0, 0], [1, 1], [1, 1], 1)  # padding, stride, dilation and groups

# oneDNN, and torch's wrapper around it, keep a compiled kernel of about 0.6 MB for each shape of product.
# Sentences come in many lengths, so their default of 1,024 kernels would double a small model's memory.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "192")

_in_bfloat16 = ContextVar("in_bfloat16", default=False)


@contextmanager
def products_in_bfloat16() -> Iterator[None]:
    """Mixed precision for a CPU: large products in bfloat16, if it has that type, and the rest in float32.

    torch's autocast would also convert the many small products of attention, which makes them slower.
    """
    token = _in_bfloat16.set(AVAILABLE and torch.cpu._is_avx512_bf16_supported())
    try:
        yield
    finally:
        _in_bfloat16.reset(token)


def working_copy(weight: Tensor) -> Tensor:
    """`weight` in the type in which to multiply by it."""
    return weight.detach().to(torch.bfloat16 if _in_bfloat16.get() else weight.dtype)


def _suits(matrix: Tensor) -> bool:
    return AVAILABLE and matrix.is_cpu and matrix.dtype in (torch.float32, torch.bfloat16)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`inputs` [M,K] times the transpose of `weight` [N,K], in the weight's type, without a gradient."""
    inputs = inputs.to(weight.dtype)
    if not _suits(weight) or len(inputs) < FEWEST_ROWS:
        return functional.linear(inputs.detach(), weight, bias)
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class Factor:
    """A `weight` [N,K] and `bias` [N] that many inputs are multiplied by, laid out once for the purpose.

    The product is a 1×1 convolution over a row of M pixels with K channels. That is the same arithmetic, and
    with AVX2 oneDNN's kernel for it is a quarter faster than its kernel for matrices.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight = weight.contiguous()
        self.bias = None if bias is None else bias.detach().to(weight.dtype)
        self._rows = 0  # the best layout depends on their number

    def __call__(self, inputs: Tensor) -> Tensor:
        rows, size = inputs.shape
        if not _suits(self.weight) or rows < FEWEST_ROWS:
            return product(inputs, self.weight, self.bias)
        if rows != self._rows:
            filters, shape = self.weight[:, :, None, None], [1, size, 1, rows]
            self._filters = torch.ops.mkldnn._reorder_convolution_weight(filters, *_ONE_BY_ONE, shape)
            self._rows = rows
        pixels = inputs.detach().to(self.weight.dtype).contiguous().view(1, 1, rows, size).permute(0, 3, 1, 2)
        image = torch.ops.mkldnn._convolution_pointwise(
            pixels, self._filters, self.bias, *_ONE_BY_ONE, "none", [], ""
        )
        return image[0, :, 0].T.detach()  # autograd would not let a caller change a view in place


def weight_gradient(inputs: Tensor, gradient: Tensor) -> Tensor:
    """`gradient`ᵀ [N,M] times `inputs` [M,K], in the gradient's type."""
    inputs = inputs.to(gradient.dtype)
    # oneDNN copies a transposed first factor but not a second, so the smaller goes first.
    if inputs.shape[1] < gradient.shape[1]:
        return product(inputs.T, gradient.T).T
    return product(gradient.T, inputs.T)
