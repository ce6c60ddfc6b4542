"""A column that says which rows are for training, validation and the test."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from seq2lab.data.pairs import Pair
from seq2lab.data.readers.cells import shown
from seq2lab.data.readers.names import leaf, listing
from seq2lab.data.readers.request import Column, Request, setting
from seq2lab.errors import UserError

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trn", "restval"), "train"),
    **dict.fromkeys(("valid", "val", "validation", "validate", "dev", "development"), "valid"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_MOST_SPLITS = 12  # a column "split" with more values holds text that was split

Parts = Mapping[str, Iterable[Pair]]  # a file's pairs by split. Without splits, all are under "train"


def find_split_column(request: Request, columns: Mapping[str, Column]) -> str | None:
    """Of the `columns` that are no side, the one called "split", or else that which holds train and test."""
    values = {name: list(filter(None, map(split_name, column))) for name, column in columns.items()}
    named = [name for name in values if leaf(name) == "split" and 0 < len(set(values[name])) <= _MOST_SPLITS]
    filled = [name for name, cells in values.items() if sum(c in SPLIT_NAMES for c in cells) * 2 > len(cells)]
    if len(found := named or filled) > 1:
        raise UserError(
            f"{request.path}: any of {listing(found)} could be the split. Call the right one split."
        )
    return found[0] if found else None


def split_name(cell: str) -> str:
    """The name "train" for "Train" and "train_set"."""
    return cell.strip().lower().removesuffix("_set")


def split_of(request: Request, line: int, cell: object) -> str:
    if (name := split_name(shown(cell))) not in SPLIT_NAMES:
        remedy = f", or pass over it with {setting('SOURCE', 'TARGET')}" if request.task.reads_text else ""
        raise UserError(
            f"{request.path}, line {line} has the split {name[:30]!r}. Write train, valid or test, or take "
            f"that column out{remedy}."
        )
    return SPLIT_NAMES[name]


def assign(request: Request, given: Mapping[str, Sequence[tuple[Path, Parts]]]) -> dict[str, Iterable[Pair]]:
    """The pairs of each set, from the files that are `given` for it.

    A file with several splits gives a set its part of that name. As training data, it also fills the sets
    that are not given.
    """
    sets: dict[str, list[Iterable[Pair]]] = {name: [] for name in ("train", "valid", "test", *given)}
    for name, files in given.items():
        own = name.partition("-")[0]
        for path, parts in files:
            if len(parts) > 1 and own not in parts:
                raise UserError(
                    f"{path} has only the splits {', '.join(parts)}. Give data.{own} another table."
                )
            for split, pairs in parts.items():
                if len(parts) == 1 or split == own:
                    sets[name].append(pairs)
                elif name == "train" and split not in given:
                    sets[split].append(pairs)
                elif name == "train" and path not in dict(given[split]):
                    request.about(path).note(f"its {split} rows are left out, since data.{split} is given")
    return {name: chain(*parts) for name, parts in sets.items() if parts}
