"""The one exception that commands show as a message instead of a traceback."""

import difflib
import re
from collections.abc import Iterable

_NO_MEMORY = re.compile("out of memory|not enough memory|can't allocate memory|bad_alloc|invalid buffer size")


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy, in a line or two."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the choice closest to a mistyped word, or else all the choices."""
    choices = sorted(choices)
    close = difflib.get_close_matches(str(word).lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed, on any device. On a CPU and on MPS torch raises a plain RuntimeError."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error).lower()))
