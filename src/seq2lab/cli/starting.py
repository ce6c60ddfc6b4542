"""Importing torch takes a second or more. What can be refused without it is refused first."""

import argparse
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from seq2lab.core import fast_paths
from seq2lab.core.progress import Progress
from seq2lab.data.lines import check_encoding, require_file
from seq2lab.inference.folder import check_model
from seq2lab.search.options import OPTIONS, SearchSettings, choose_options
from seq2lab.settings import Count, check

_INPUTS = ("input", "reference", "prefixes", "gold", "glossary", "require", "ban")


def check_arguments(args: argparse.Namespace) -> None:
    """Refuse a missing model or file, and a value that suits no model."""
    given = {name: value for name, value in vars(args).items() if value is not None}
    lists = {name: value if isinstance(value, list) else [value] for name, value in given.items()}
    for run in lists["run"]:
        check_model(run)
    for path in (path for name in _INPUTS for path in lists.get(name, [])):
        require_file(path)
    check_encoding(given.get("encoding"))
    check(given.get("batch_size", 1), Count, "The batch size")
    numbers = {name: given[name] for name in OPTIONS if isinstance(given.get(name), int | float)}
    # The commands without --search have only options that exact search takes.
    choose_options(numbers | {"search": getattr(args, "search", "exact")}, SearchSettings())


@contextmanager
def importing(library: str) -> Iterator[None]:
    """A large library makes very many lasting objects, which the garbage collector would keep searching."""
    with ExitStack() as stack:
        if library not in sys.modules and fast_paths.enabled("collector"):
            gc.disable()
            stack.callback(gc.enable)
            stack.callback(gc.freeze)
        if all(os.environ.get(rank, "0") == "0" for rank in ("RANK", "LOCAL_RANK", "SLURM_PROCID")):
            stack.enter_context(Progress("Loading"))
        yield
