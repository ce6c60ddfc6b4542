"""A venv for each of the other toolkits, so that none changes seq2lab's packages."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from measure import progress, run
from workload import HOME

PIP = ("-m", "pip", "install", "--no-compile")


def install(name: str, *commands: Sequence[str]) -> Path:
    """The folder of the venv's programs, after its Python has run with each of these arguments, once."""
    venv = HOME / name
    receipt, wanted = venv / "installed.txt", json.dumps(commands)
    if not (receipt.exists() and receipt.read_text(encoding="utf-8") == wanted):
        progress(f"Installing in {venv}")
        python = venv / "bin" / "python"
        for command in ([sys.executable, "-m", "venv", venv], *([python, *each] for each in commands)):
            run(command, HOME / "install.log", 1, {})
        receipt.write_text(wanted, encoding="utf-8")
    return venv / "bin"
