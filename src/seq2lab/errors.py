"""The one exception that commands show as a message instead of a traceback."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

_NO_MEMORY = re.compile("out of memory|not enough memory|can't allocate memory|bad_alloc|invalid buffer size")


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy, in a line or two."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the choice closest to a mistyped word, or else all the choices."""
    choices = sorted(choices)
    close = closest(str(word), choices)
    return f"Did you mean {close}?" if close else f"Choose from: {', '.join(choices)}."


def closest(word: str, choices: Iterable[str]) -> str | None:
    """None unless a choice is close. A section in common, such as `data.`, does not make two keys close."""

    def likeness(choice: str) -> float:
        whole = [word.lower(), choice.lower()]
        last_parts = [re.split(r"[./]", text)[-1] for text in whole]
        return min(SequenceMatcher(None, ours, theirs).ratio() for ours, theirs in (whole, last_parts))

    return max((choice for choice in choices if likeness(choice) > 0.65), key=likeness, default=None)


def is_pruned(error: BaseException) -> bool:
    """Whether a callback has ended an unpromising trial in Optuna's way."""
    return type(error).__name__ == "TrialPruned"


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed, on any device. On a CPU and on MPS torch raises a plain RuntimeError."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error).lower()))
