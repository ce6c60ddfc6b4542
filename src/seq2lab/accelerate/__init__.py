"""Fast paths. Each is a subclass that computes what its plain parent does, and runs only if it does."""

from torch import nn

from seq2lab import fast_paths
from seq2lab.accelerate import kernels
from seq2lab.accelerate.additive import ADDITIVE
from seq2lab.accelerate.agreement import agrees, fast_class
from seq2lab.accelerate.dropout import DROPOUT
from seq2lab.accelerate.encoder import ENCODER
from seq2lab.accelerate.linear import LINEAR
from seq2lab.accelerate.loss import LOSS
from seq2lab.accelerate.lstm import LSTM
from seq2lab.accelerate.reuse import weights_reused
from seq2lab.accelerate.table import TABLE
from seq2lab.search.candidates import blocks_agree

__all__ = ["speed_up", "weights_reused"]

ON_ANY_DEVICE = [TABLE]
ON_A_CPU = [ADDITIVE, LOSS, LINEAR]
WITH_KERNELS = [ENCODER, LSTM, DROPOUT]


def speed_up(network: nn.Module) -> list[str]:
    """Give each module the fast class that suits its device and agrees with it. Weights are untouched.

    Returns the names of the fast paths with which this network trains and searches.
    """
    paths, in_use = [*ON_ANY_DEVICE], {"reuse"}
    if all(weight.is_cpu for weight in network.parameters()):
        paths += ON_A_CPU
        in_use |= {"shrink", "blocks"} if fast_paths.enabled("blocks") and blocks_agree() else {"shrink"}
        if fast_paths.enabled("kernels") and kernels.library():
            paths += WITH_KERNELS
            in_use.add("kernels")
    for module in network.modules():
        for path in paths:
            if isinstance(module, path.fast):
                in_use.add(path.name)
            elif isinstance(module, path.plain) and path.serves(module) and fast_paths.enabled(path.name):
                if agrees(path, module):
                    module.__class__ = fast_class(path.fast, type(module))
                    in_use.add(path.name)
                else:
                    fast_paths.report_left_out(path.name, type(module).__name__)
    return sorted(filter(fast_paths.enabled, in_use))
