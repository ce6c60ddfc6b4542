"""Dropout from one random number. On a CPU, torch draws one for every element, and on one thread."""

import torch
from torch import Tensor, nn

from seq2lab.accelerate.agreement import FastPath, is_torchs_own
from seq2lab.accelerate.cpu import kernels


class FastDropout(nn.Dropout):
    """Dropout whose mask a kernel draws from one seed."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and kernels.can_handle(inputs)):
            return super().forward(inputs)
        factors, seed = inputs.new_empty(inputs.shape), int(torch.randint(2**63 - 1, ()))
        kernels.call("dropout_factors", factors, seed, float(self.p), factors.numel())
        return inputs * factors


DROPOUT = FastPath("dropout", nn.Dropout, FastDropout, serves=lambda layer: is_torchs_own(layer, nn.Dropout))
