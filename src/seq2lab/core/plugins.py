"""Python files that a user has named, which register parts or define callbacks."""

import importlib
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import cache_from_source, find_spec
from os import PathLike
from pathlib import Path

from seq2lab.core.edits import is_edited, note_imported
from seq2lab.core.registry import forget
from seq2lab.errors import UserError

_named: dict[Path, None] = {}  # every plugin of this process, in order


def load_plugins(files: Iterable[str | PathLike[str]]) -> list[str]:
    """Import each file as the module of its stem. Returns their absolute paths.

    This runs their code, so the names must come from the user, never from a run's or a model's folder.
    After an edit to a plugin, or to a file that it imports from its folder, all are imported anew.
    """
    paths = [Path(file).expanduser().resolve() for file in files]
    _named.update(dict.fromkeys(paths))
    modules = {module: file for path in _named for module, file in note_imported(path).items()}
    earlier = [path for path in _named if is_loaded(path) and path.is_file()]
    if any(is_edited(module, file) for module, file in modules.items()):
        for module, file in modules.items():
            _unload(module.__name__, file)
    for path in [*earlier, *paths]:
        _import(path)
    return list(map(str, paths))


def _import(path: Path) -> None:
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
    except Exception as error:
        _unload(path.stem, path)
        if isinstance(error, UserError):
            raise UserError(f"In {path}: {error}") from None
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals["__name__"] != path.stem:
            frames = frames.tb_next
        shown = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        raise UserError(f"The plugin {path} raised an error.\n{shown}") from None
    finally:
        note_imported(path)


def _unload(name: str, file: Path) -> None:
    """Models that are in use keep the old module, and so compute what they did."""
    sys.modules.pop(name, None)
    forget(name)
    with suppress(OSError):  # Python would trust its bytecode after an edit of equal length within a second
        Path(cache_from_source(str(file))).unlink()


def is_loaded(path: Path) -> bool:
    file = getattr(sys.modules.get(path.stem), "__file__", None)
    return file is not None and Path(file).resolve() == path
