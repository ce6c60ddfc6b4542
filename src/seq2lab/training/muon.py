"""Muon (Jordan et al. 2024): momentum, made orthogonal, as the update of a weight matrix.

A gradient is dominated by a few directions. Giving all directions the same size lets the rare ones learn too.
torch has a Muon, but it always multiplies in bfloat16, which most CPUs do very slowly, and it is an optimizer
of its own, where Lightning's automatic optimization takes only one.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from seq2lab.models.fast.products import product, working_copy

MOMENTUM = 0.9


def orthogonalise(matrix: Tensor) -> Tensor:
    """`matrix` with all its singular values brought near 1, by five Newton-Schulz iterations."""
    tall = len(matrix) > matrix.shape[1]
    x = working_copy((matrix if tall else matrix.T) / matrix.norm().clamp(min=1e-7)).contiguous()
    for _ in range(5):
        gram = product(x.T, x.T)
        polynomial = product(gram, gram).mul_(2.0315).add_(gram, alpha=-4.7750)
        x = product(x, polynomial).add_(x, alpha=3.4445)
    return x if tall else x.T


class MuonAdamW(torch.optim.AdamW):
    """Muon for `matrices`, and AdamW for the other `groups`. The matrices form the last parameter group."""

    def __init__(self, groups: list[dict[str, Any]], matrices: Sequence[Tensor], fused: bool) -> None:
        super().__init__([*groups, {"params": matrices}], fused=fused)

    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        group = self.param_groups[-1]
        for weight in group["params"]:
            if weight.grad is not None:
                self._update(weight, weight.grad, group["lr"], group["weight_decay"])
                weight.grad = None  # so AdamW passes over it
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, weight: Tensor, gradient: Tensor, lr: float, weight_decay: float) -> None:
        state = self.state[weight]
        if not state:  # AdamW expects a step count in every state that it loads
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        update = orthogonalise(gradient.lerp(state["momentum"], MOMENTUM))  # Nesterov's look-ahead
        # This scale gives the update the usual size of AdamW's, so both take one rate (Liu et al. 2025).
        weight.mul_(1 - lr * weight_decay).add_(update, alpha=-lr * 0.2 * max(weight.shape) ** 0.5)
