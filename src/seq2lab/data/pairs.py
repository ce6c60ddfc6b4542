"""The record that every reader of corpora yields."""

from typing import NamedTuple


class Pair(NamedTuple):
    """A sentence and its translation as they stand in the file, less BOM and line end."""

    source: str
    target: str
    line: int = 0  # where it starts in its file, from 1; the row or unit in a format without lines
