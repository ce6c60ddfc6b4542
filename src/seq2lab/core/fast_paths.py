"""When a fast path may run: unless SEQ2LAB_PLAIN turns it off, and while it agrees with the plain code."""

import dis
import logging
import os
from collections.abc import Callable, Collection
from functools import cache
from types import CodeType
from typing import Any

from seq2lab.errors import UserError, suggest

log = logging.getLogger(__name__)

FAST_PATHS = (
    "kernels",
    "linear",
    "encoder",
    "lstm",
    "cells",
    "reuse",
    "loss",
    "dropout",
    "additive",
    "memory",
    "adamw",
    "table",
    "sdpa",
    "multihead",
    "layer",
    "coverage",
    "copy",
    "topk",
    "blocks",
    "shrink",
    "collector",
)

PRECISIONS = "float32", "bf16", "int8"  # of a loaded model's products

# Smooth functions and rearrangements. Two equations made of these that agree on random inputs agree on all.
_SMOOTH = {
    *("torch", "functional", "dtype", "float32", "promote_types", "weight", "bias", "detach"),
    *("tanh", "sigmoid", "exp", "log", "softmax", "log_softmax", "sum", "mean", "matmul", "einsum"),
    *("chunk", "cat", "stack", "view", "reshape", "flatten", "squeeze", "unsqueeze", "T", "mT"),
    *range(-4, 5),
}


def enabled(name: str) -> bool:
    return _is_enabled(name, os.environ.get("SEQ2LAB_PLAIN", ""))


@cache  # the kernels ask at every call
def _is_enabled(name: str, variable: str) -> bool:
    plain = variable.replace(",", " ").split()
    for each in [name, *plain]:
        if each not in (*FAST_PATHS, "all"):
            raise UserError(f"SEQ2LAB_PLAIN cannot name {each!r}. {suggest(each, (*FAST_PATHS, 'all'))}")
    return name not in plain and "all" not in plain


def can_be_probed(equation: Callable[..., Any], names: Collection[str]) -> bool:
    """Whether `equation` uses nothing but smooth functions, small integers and these `names`.

    Anything else, such as a clamp, a threshold or `self.training`, may act only after a probe has passed.
    """
    code = equation.__code__
    constants = (each for each in code.co_consts if isinstance(each, int | float | CodeType))
    if any(each.argval in ("<", "<=", ">", ">=") for each in dis.get_instructions(code)):
        return False
    return {*code.co_names, *code.co_freevars, *constants} <= {*_SMOOTH, *names}


@cache
def report_left_out(name: str, plain: str) -> None:
    """Warn once, although a process may load a model many times."""
    log.warning("The fast path %r is left out: it may not compute what %s does.", name, plain)
