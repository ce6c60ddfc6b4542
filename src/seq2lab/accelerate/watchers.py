"""Hooks and tracers must see the plain code. They may come at any time, so fast classes ask at each call."""

import torch
from torch import nn
from torch.nn.modules import module as everywhere


def is_tracing() -> bool:
    """Under torch.jit.trace, torch.export or torch.compile."""
    return torch.compiler.is_compiling() or torch._C._is_tracing()


def is_watched(*modules: nn.Module) -> bool:
    """Whether a tracer, a global hook, or a hook or a replaced `forward` of these would see their calls."""
    for each in modules:
        if each._forward_hooks or each._forward_pre_hooks or each._backward_hooks or each._backward_pre_hooks:
            return True
        if "forward" in each.__dict__:
            return True
    return is_tracing() or bool(
        everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
        or everywhere._global_backward_hooks
        or everywhere._global_backward_pre_hooks
    )
