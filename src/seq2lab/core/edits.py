"""Whether a user's files have been edited since Python imported them."""

import os
import re
import sys
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

_imported: WeakKeyDictionary[ModuleType, bytes] = WeakKeyDictionary()  # what each module's file held


def note_imported(path: Path) -> dict[ModuleType, Path]:
    """Remember the text of this file's module, and of the modules beside it that it names, directly or
    through each other. Returns them all."""
    beside = _modules_in(path.parent)
    found: dict[ModuleType, Path] = {}
    waiting = [path]
    for file in filter(Path.is_file, waiting):
        words = {path.stem, *re.findall(r"\w+", file.read_text("utf-8", errors="replace"))}
        for word in words & beside.keys():
            waiting += beside[word].values()
            found |= beside.pop(word)
    for module, file in found.items():
        _imported.setdefault(module, file.read_bytes())
    return found


def is_edited(module: ModuleType, file: Path) -> bool:
    return _imported[module] != file.read_bytes()


def _modules_in(folder: Path) -> dict[str, dict[ModuleType, Path]]:
    """By the name of a module or package in `folder`, those of its files that have been imported."""
    found: dict[str, dict[ModuleType, Path]] = {}
    for name, module in sys.modules.copy().items():
        file, top = str(getattr(module, "__dict__", {}).get("__file__")), name.partition(".")[0]
        is_inside = file.startswith(f"{folder}{os.sep}{top}") and file.endswith(".py")
        if is_inside and top != "seq2lab" and folder.name != "site-packages" and Path(file).is_file():
            found.setdefault(top, {})[module] = Path(file)
    return found
