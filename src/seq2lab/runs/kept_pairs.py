"""Pairs that were given in Python have no file of the user's, so a run keeps a copy of them in its folder.

They reach it through the cache, as JSON Lines and pictures that are named after their content.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from seq2lab.core.atomic import atomic_file, remove
from seq2lab.errors import UserError

FOLDER = "pairs"  # in the cache, and in a run
SETS = {"pairs": "train", "valid": "valid", "test": "test"}  # each argument's key in the `data` section
_TABLE = re.compile(rf"{FOLDER}[/\\]([0-9a-f]{{32}}\.jsonl)$")
_PICTURE = re.compile(r'"([0-9a-f]{32}\.png)"')


@contextmanager
def pairs_kept(data: dict[str, Any], run: Path) -> Iterator[dict[str, Any]]:
    """The `data` section, naming the run's own copies. If the block refuses the run, new copies go again."""
    folder, tables, copies = run.absolute() / FOLDER, {}, []
    try:
        for argument, key in SETS.items():
            if not (found := _TABLE.search(str(data.get(key)))):
                continue
            given, tables[key] = Path(data[key]), folder / found[1]
            for path in () if tables[key].exists() else _files(given, argument):
                if not (copy := folder / path.name).exists():
                    copies.append(copy)
                    folder.mkdir(exist_ok=True)
                    with path.open("rb") as source, atomic_file(copy) as target:
                        shutil.copyfileobj(source, target)
        yield data | {key: str(table) for key, table in tables.items()}
    except UserError as error:
        for key, table in tables.items():
            error.args = (str(error).replace(str(table), data[key]),)
        for copy in copies:
            remove(copy)
        with suppress(OSError):
            folder.rmdir()
        raise


def _files(table: Path, argument: str) -> list[Path]:
    """The table comes last, so that a copy of it is never without its pictures."""
    if not table.exists():
        raise UserError(f"The run's pairs are no longer in {table.parent}. Give them again as {argument}=...")
    with table.open(encoding="utf-8", errors="replace") as lines:
        pictures = {table.with_name(name) for line in lines for name in _PICTURE.findall(line)}
    return [*filter(Path.exists, pictures), table]
