"""The formats of files, by the endings of their names, and what shows a table among files of plain lines."""

import re
from collections.abc import Sequence
from pathlib import Path

from seq2lab.data.compression import WORKBOOKS, extension, split_part
from seq2lab.data.languages import SOURCE_NAMES, TARGET_NAMES
from seq2lab.errors import UserError

FORMATS = {
    ".csv": "csv",
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".po", ".pot"), "po"),
    **dict.fromkeys((".sgm", ".sgml"), "sgml"),
    ".tmx": "tmx",
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), "xliff"),
    ".xml": "xml",
    **dict.fromkeys(WORKBOOKS, "workbook"),
}

# A pair on one line with a mark before each side, as in SCAN: IN: jump twice OUT: I_JUMP I_JUMP
MARKED_PAIR = re.compile(
    rf"\s*(?:{'|'.join(SOURCE_NAMES)}):(.*?)[\s,;](?:{'|'.join(TARGET_NAMES)}):(.*)", re.IGNORECASE
)

JSON_OBJECT = re.compile(r'\{\s*".*\}')
_ONE_SIDE = (".src", ".ref", ".hyp", ".source", ".target", ".tgt")  # such a file's lines may be JSON
_MOST_WIDTHS = 3  # a table's rows have one width or a few, and text has any number of tabs


def format_of(path: Path) -> str:
    """A file with any other ending is "text": plain lines, or a table with tabs."""
    return FORMATS.get(extension(split_part(path)[0]), "text")


def refuse_table(path: Path, head: Sequence[str], most_tabs: int) -> None:
    """Stop if the first lines of a file are rows, since all their columns would be taken for one text."""
    lines = [line.strip() for line in head if line.strip()]
    tabs = [count for line in lines if (count := line.count("\t")) > most_tabs]
    if len(tabs) > max(1, 0.8 * len(lines)) and len(set(tabs)) <= _MOST_WIDTHS:
        raise is_table(path, "Take the column that you mean, as in: cut -f2 TABLE > column.txt")
    if lines and all(map(MARKED_PAIR.fullmatch, lines)):
        raise is_table(path, "Take one side, as in: sed 's/.*OUT: //' TABLE > outputs.txt")
    if lines and all(map(JSON_OBJECT.fullmatch, lines)) and extension(path) not in _ONE_SIDE:
        raise is_table(path, "If these JSON objects are the texts, end its name in .src, .ref or .hyp.")


def is_table(path: Path, remedy: str = "") -> UserError:
    remedy = remedy or "`seq2lab corpus TABLE --dump | jq -r .target` prints a table's targets in that way."
    return UserError(f"{path} is a table. Give a file with one text on each line. {remedy}")
