"""Rows of tokens that a search is writing, in either of two forms.

Usually their tensor grows by a column at each step, and their length is an int. A CUDA graph can hold
nothing that grows or that Python counts. There the tensor has its full size from the start, and the length
is a tensor on the device.
"""

import torch
from torch import Tensor

Length = int | Tensor


def appended(rows: Tensor, length: Length, tokens: Tensor) -> Tensor:
    """`rows` [b,K,·] with `tokens` [b,K] after their first `length`."""
    if isinstance(length, int):
        return torch.cat([rows, tokens[..., None]], -1)
    return rows.index_copy(-1, length[None], tokens[..., None])


def last(rows: Tensor, length: Length, count: int) -> Tensor:
    """The `count` tokens of `rows` before position `length`. If there are fewer, the first is repeated."""
    if isinstance(length, int) and count <= length:
        return rows[..., length - count : length]
    return rows.index_select(-1, (length + torch.arange(-count, 0, device=rows.device)).clamp(min=0))


def may_be_below(length: Length, count: int) -> bool:
    """False if the host knows, without asking the device, that `length` has reached `count`."""
    return (length if isinstance(length, int) else 0) < count
