"""The switch for the fast paths. All are on unless SEQ2LAB_PLAIN names them, or says "all"."""

import os

from seq2lab.errors import UserError, suggest

FAST_PATHS = (
    "kernels",
    "linear",
    "encoder",
    "lstm",
    "reuse",
    "loss",
    "dropout",
    "additive",
    "adamw",
    "table",
    "blocks",
    "shrink",
    "collector",
)


def enabled(name: str) -> bool:
    plain = os.environ.get("SEQ2LAB_PLAIN", "").replace(",", " ").split()
    for each in [name, *plain]:
        if each not in (*FAST_PATHS, "all"):
            raise UserError(f"SEQ2LAB_PLAIN cannot name {each!r}. {suggest(each, (*FAST_PATHS, 'all'))}")
    return name not in plain and "all" not in plain
