"""Dropout from fewer random bits. On a CPU, torch draws a whole random number for every element."""

import torch
from torch import Tensor, nn

LEVELS = 2**16


class FastDropout(nn.Dropout):
    """Cuts each 64-bit draw into four. The rate is thereby rounded down to a multiple of 1/65,536."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and inputs.is_cpu and 0 < self.p < 1):
            return super().forward(inputs)
        dropped = int(self.p * LEVELS)
        draws = torch.empty((inputs.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        noise = draws.view(torch.int16)[: inputs.numel()].view(inputs.shape).float()
        kept = noise.ge_(dropped - LEVELS // 2).to(inputs.dtype)
        return inputs * kept.mul_(LEVELS / (LEVELS - dropped))
