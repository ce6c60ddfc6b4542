"""Python files that a user has named, which register parts or define callbacks."""

import importlib
import sys
import traceback
from collections.abc import Iterable
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from seq2lab.errors import UserError


def load_plugins(files: Iterable[str | PathLike[str]]) -> list[str]:
    """Import each file as the module of its stem, once in a process. Returns their absolute paths.

    This runs their code, so the names must come from the user, never from a run's or a model's folder.
    """
    paths = [Path(file).expanduser().resolve() for file in files]
    for path in paths:
        if path.suffix != ".py" or "." in path.stem or not path.is_file():
            raise UserError(f"There is no plugin {path}. Name a Python file, with no dot but that of .py.")
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # last, so that its neighbours hide no library
        importlib.invalidate_caches()
        found = find_spec(path.stem)
        if not (found and found.origin and Path(found.origin).resolve() == path):
            raise UserError(f"Python has another module called {path.stem}. Rename {path}.")
        try:
            importlib.import_module(path.stem)
        except UserError as error:
            raise UserError(f"In {path}: {error}") from None
        except Exception as error:
            frames = error.__traceback__
            while frames and frames.tb_frame.f_globals["__name__"] != path.stem:
                frames = frames.tb_next
            shown = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
            raise UserError(f"The plugin {path} raised an error.\n{shown}") from None
    return list(map(str, paths))


def is_loaded(path: Path) -> bool:
    file = getattr(sys.modules.get(path.stem), "__file__", None)
    return file is not None and Path(file).resolve() == path
