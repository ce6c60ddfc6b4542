"""Commands that a run prints for the user to paste."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable


def command(program: str, *arguments: object) -> str:
    """Quoted for this system's shell. It also works where the virtual environment is not activated."""
    words = [*([program] if shutil.which(program) else [sys.executable, "-m", program]), *map(str, arguments)]
    if os.name == "nt":
        return " ".join(word if re.fullmatch(r"[\w.:\\-]+", word) else f'"{word}"' for word in words)
    return shlex.join(words)


def plugin_options(paths: Iterable[str]) -> list[str]:
    return [word for path in paths for word in ("--plugin", path)]
