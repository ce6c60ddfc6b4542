"""A loaded model's products in bfloat16 or in 8-bit integers. Its weights stay in float32."""

import logging
from collections.abc import Sequence

import torch
from torch import nn

from seq2lab.accelerate.agreement import fast_class
from seq2lab.accelerate.cpu import kernels
from seq2lab.accelerate.linear import NARROWEST, FastLinear, report_unrounded
from seq2lab.accelerate.pretrained import UnpaddedEncoder
from seq2lab.core import fast_paths
from seq2lab.errors import UserError, suggest
from seq2lab.models.transformer import TransformerEncoder

log = logging.getLogger(__name__)

NEEDS = {"bf16": "an AMD processor from Zen 4 on", "int8": "an x86 processor with AVX2"}


def set_precision(networks: Sequence[nn.Module], precision: str) -> str:
    """Call this after `speed_up`. Returns the precision that holds. On CUDA, the caller must autocast."""
    device = next(networks[0].parameters()).device.type
    if precision not in fast_paths.PRECISIONS:
        raise UserError(f"There is no precision {precision!r}. {suggest(precision, fast_paths.PRECISIONS)}")
    autocasts = (device, precision) == ("cuda", "bf16") and torch.cuda.is_bf16_supported(False)
    if precision == "float32" or autocasts:
        return precision
    if device != "cpu":
        raise UserError(f"This GPU cannot run {precision}. Choose another --precision, or add --device cpu.")
    if not (fast_paths.enabled("kernels") and fast_paths.enabled("linear")):
        raise UserError(f"SEQ2LAB_PLAIN turns off a fast path that {precision} needs. Leave out one of them.")
    if not kernels.library(precision):
        needs = f"Linux, a recent C compiler and {NEEDS[precision]}"
        log.warning("Warning: on a CPU, %s needs %s. This model runs in float32.", precision, needs)
        return "float32"
    for module in (each for network in networks for each in network.modules()):
        if type(module) is TransformerEncoder:
            module.__class__ = fast_class(UnpaddedEncoder, TransformerEncoder)  # type: ignore[assignment]
        is_wide = isinstance(module, nn.Linear) and min(module.weight.shape) >= NARROWEST
        if is_wide or isinstance(module, UnpaddedEncoder):
            vars(module)["precision"] = precision
        if is_wide and not (isinstance(module, FastLinear) and kernels.can_handle(module.weight)):
            report_unrounded()
    return precision
