"""What `diagnose` and `probe` share: each judges a model on a file, and gives text or JSON, and a page."""

import argparse
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seq2lab.cli import options as shared
from seq2lab.cli.lines import json_line
from seq2lab.core.atomic import write_atomically
from seq2lab.core.hub import is_hub_name
from seq2lab.data.lines import printable, read_parallel
from seq2lab.report.page import findings_page
from seq2lab.runs.outputs import check_output

if TYPE_CHECKING:  # torch is imported once the arguments have been checked
    from seq2lab.inference.translator import Translator

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser, run: Record) -> None:
    add = parser.add_argument
    add("run", nargs="+", **run)
    add("--input", type=Path, required=True, metavar="F", help="a source a line")
    add("--html", type=Path, metavar="F", help="also write the findings as a page")
    add("--json", action="store_true", help="print all the findings as JSON")
    add("--encoding", **shared.ENCODING)


def read(args: argparse.Namespace, files: list[Path]) -> tuple["Translator", list[tuple[str, ...]]]:
    """The model, and the lines of the `files` side by side. The page must not overwrite any of them."""
    if args.html:
        check_output(args.html, "--html", files, args.run)
    translator = shared.load_translator(args)
    task, tags = translator.task, translator.model.spec.source.tags
    rows = list(read_parallel(files, args.encoding, task.max_source_chars, tags=tags))
    if args.html and not task.reads_text:
        check_output(args.html, "--html", map(Path, translator.model.source.normalise(x for x, *_ in rows)))
    return translator, rows


def show(args: argparse.Namespace, files: list[Path], page: str, record: Record, text: Iterable[str]) -> None:
    # First, so that a page that cannot be written does not cost minutes of work.
    print(json_line(record) if args.json else "\n".join(map(printable, text)), flush=True)
    if args.html:  # it has only the ends of paths, since pages are passed on
        runs = ["/".join((run if is_hub_name(run) else run.resolve()).parts[-2:]) for run in args.run]
        about = {"runs": runs, "files": [path.name for path in files]}
        write_atomically(args.html, findings_page(page, record | about))
        logging.getLogger(__name__).info("Wrote %s.", args.html)
