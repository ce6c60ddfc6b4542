"""Commands that a run prints for the user to paste."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from contextvars import ContextVar

in_python = ContextVar("in_python", default=False)  # within `seq2lab.train`, whose user has no shell


def command(program: str, *arguments: object) -> str:
    """Quoted for this system's shell. It also works where the virtual environment is not activated."""
    if in_python.get() and (program, *arguments[:1]) == ("seq2lab", "train"):
        return f"seq2lab.train({', '.join(repr(str(each)) for each in arguments[1:])})"
    words = [*([program] if shutil.which(program) else [sys.executable, "-m", program]), *map(str, arguments)]
    if os.name == "nt":
        return " ".join(word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"' for word in words)
    return shlex.join(words)


def plugin_options(paths: Iterable[str]) -> list[str]:
    return [word for path in paths for word in ("--plugin", path)]
