"""Fast paths. Each is a subclass that computes what its plain parent does, and runs only if it does."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from torch import nn

from seq2lab.accelerate.agreement import PlainCode, agrees, fast_class, is_watched, plain_class
from seq2lab.accelerate.copy import COPY
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.cpu.additive import ADDITIVE, COVERAGE
from seq2lab.accelerate.cpu.candidates import best_candidates_by_kernel
from seq2lab.accelerate.cpu.decoder_layer import DECODER_LAYER
from seq2lab.accelerate.cpu.dropout import DROPOUT
from seq2lab.accelerate.cpu.loss import LOSS
from seq2lab.accelerate.cpu.lstm import ENCODER, LSTM
from seq2lab.accelerate.cpu.multihead import MULTIHEAD
from seq2lab.accelerate.cpu.products import products_in_bfloat16
from seq2lab.accelerate.cpu.source_gradient import MEMORY
from seq2lab.accelerate.cuda import cells
from seq2lab.accelerate.cuda.graphed_beam import GraphedBeam, report_eager
from seq2lab.accelerate.linear import LINEAR, time_loop_path
from seq2lab.accelerate.precision import set_precision
from seq2lab.accelerate.pretrained import PRETRAINED, SEARCH_LINEAR
from seq2lab.accelerate.reuse import weights_reused
from seq2lab.accelerate.sdpa import SDPA
from seq2lab.accelerate.table import TABLE
from seq2lab.core import fast_paths
from seq2lab.search.beam import BeamSearch, beam_search
from seq2lab.search.candidates import best_candidates_by_blocks, may_choose
from seq2lab.search.finished import Finished
from seq2lab.search.stepper import Stepper

__all__ = ["kernels", "products_in_bfloat16", "report_eager", "set_precision", "weights_reused"]

ON_ANY_DEVICE = [TABLE, COPY, *PRETRAINED]
ON_A_GPU = [cells.FUSED_LSTM, cells.FUSED_GRU]
ON_A_CPU = [ADDITIVE, MEMORY, LOSS, LINEAR]
WITH_KERNELS = [ENCODER, LSTM, DROPOUT, MULTIHEAD, DECODER_LAYER, COVERAGE]

_agreed: WeakKeyDictionary[nn.Module, PlainCode] = WeakKeyDictionary()  # as `speed_up` found it


def speed_up(network: nn.Module) -> list[str]:
    """Give each module the fast class that suits its device and agrees with it. Weights are untouched.

    Returns the names of the fast paths with which this network trains and searches.
    """
    if network in _agreed and _agreed[network].is_edited():
        for module in network.modules():
            module.__class__ = plain_class(module)
    _agreed[network] = PlainCode(network)
    if is_watched():  # the fast classes would step aside, and so agree with any code
        return []
    paths, in_use = [*ON_ANY_DEVICE], {"reuse"}
    devices = {weight.device.type for weight in network.parameters()}
    if devices <= cells.DEVICES:
        paths += [*ON_A_GPU, time_loop_path(network)]
    elif devices == {"cpu"}:
        paths += [SEARCH_LINEAR, *ON_A_CPU] if hasattr(network, "pretrained") else ON_A_CPU
        in_use |= {"shrink", "blocks"} if may_choose("blocks", best_candidates_by_blocks) else {"shrink"}
        if fast_paths.enabled("kernels") and kernels.library():
            paths += WITH_KERNELS
            in_use |= {"kernels", "topk"} if _has_topk(network) else {"kernels"}
    for module in network.modules():
        for path in [*paths, SDPA]:  # last, since the class of `MULTIHEAD` includes it
            if isinstance(module, path.fast):
                in_use.add(path.name)
            elif isinstance(module, path.plain) and path.serves(module) and fast_paths.enabled(path.name):
                if agrees(path, module):
                    module.__class__ = fast_class(path.fast, type(module))
                    in_use.add(path.name)
                else:
                    fast_paths.report_left_out(path.name, type(module).__name__)
    return sorted(filter(fast_paths.enabled, in_use))


def follow_edits(network: nn.Module) -> None:
    """Choose the fast paths anew if a method has been replaced since `speed_up`."""
    if network in _agreed and _agreed[network].is_edited():
        speed_up(network)


def fast_beam(stepper: Stepper, networks: Sequence[nn.Module], cuda_graphs: bool) -> BeamSearch:
    """The fastest beam search with `stepper`, which is made of `networks`."""

    def eager(*arguments: Any, **keywords: Any) -> Finished:
        choose = best_candidates_by_kernel if _has_topk(networks[0]) else None
        return beam_search(stepper, *arguments, choose=choose, **keywords)

    return GraphedBeam(stepper, networks, eager) if cuda_graphs else eager


def _has_topk(network: nn.Module) -> bool:
    return kernels.can_handle(next(network.parameters())) and may_choose("topk", best_candidates_by_kernel)
