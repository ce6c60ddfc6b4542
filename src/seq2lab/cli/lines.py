"""The commands' lines, in and out. A long input is taken a window at a time, whose lines are batched."""

import argparse
import json
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from queue import Empty, Queue
from typing import TYPE_CHECKING, Any, TypeVar

from seq2lab.core.progress import Progress
from seq2lab.data.formats import format_of
from seq2lab.data.lines import clean, read_lines
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.search.options import BATCH_SIZE

if TYPE_CHECKING:
    from seq2lab.inference.translator import Translation, Translator

T = TypeVar("T")

BATCHES_AT_ONCE = 16
GATHERING_SECONDS = 0.02  # how long a line from a pipe waits for others to join its window
_QUOTED = re.compile(r'(?<![^\t])"((?:[^"\t]|"")+)"(?![^\t])')  # a cell, as a spreadsheet saves it


def translate_lines(
    translator: "Translator",
    lines: Iterable[str],
    options: dict[str, Any],
    total: int | None = None,
    **by_line: Iterator[str],
) -> Iterator[tuple[str, list["Translation"]]]:
    """`by_line` are options with a value for each line."""
    from seq2lab.search.batches import default_batch_size  # with torch

    def search(texts: list[str], **given: Any) -> list[list["Translation"]]:
        own: dict[str, Any] = {name: list(islice(values, len(texts))) for name, values in by_line.items()}
        return translator.search(texts, **given | own)

    return in_windows(search, lines, options, total, usual_batch=default_batch_size(translator.device))


def read_phrases(args: argparse.Namespace, lines: Iterable[str]) -> dict[str, list[str]]:
    """The lines of --require and --ban, one for each of `lines`. Blank ones at the end do not count."""
    paths = {name: path for name in ("require", "ban") if (path := getattr(args, name))}
    filled, found = [bool(clean(line)) for line in lines], {}
    for name, path in paths.items():
        if format_of(path) != "text":
            raise UserError(f"--{name} reads lines of tab-separated phrases. Save {path} so, as a .txt file.")
        rows = [
            _QUOTED.sub(lambda cell: cell[1].replace('""', '"'), row)
            for row in read_lines(path, args.encoding)
        ]
        if any(filled[len(rows) :]) or any(map(clean, rows[len(filled) :])):
            raise UserError(
                f"The input has {len(filled):,} lines, and {path} has {len(rows):,}. --{name} needs one for "
                "each, which may be blank."
            )
        found[name] = (rows + [""] * len(filled))[: len(filled)]
    return found


def in_windows(
    work: Callable[..., Sequence[T]],
    lines: Iterable[Any],
    options: dict[str, Any],
    total: int | None,
    doing: str = "Translating",
    usual_batch: int = BATCH_SIZE,
) -> Iterator[tuple[Any, T]]:
    """Each line with its result, in order. `work` gets a window, `notices`, `progress` and the `options`.

    Without a `total` the lines come from a stream, and are answered as they arrive.
    """

    def advance(sentences: int) -> None:
        bar.update(min(sentences, notices.offset + len(window) - bar.n))  # the bar counts lines

    notices, remaining, batch_size = Notices(), iter(lines), options.get("batch_size", usual_batch)
    work([], notices=notices, progress=None, **options)  # refuses a wrong setting before any input comes
    size = 1 if batch_size == 1 else batch_size * BATCHES_AT_ONCE
    whole_windows = iter(lambda: list(islice(remaining, size)), [])
    with Progress(doing, total, "lines") as bar:
        if total is None and sys.stdin.isatty():  # the user is typing
            bar.close()
        for window in arrived_windows(remaining, size) if total is None else whole_windows:
            results = work(window, notices=notices, progress=advance, **options)
            bar.clear()
            yield from zip(window, results, strict=True)
            advance(len(window))
            notices.offset += len(window)
            if total is None:  # a stream may never end
                notices.report()
    notices.report()


def arrived_windows(lines: Iterable[str], size: int) -> Iterator[list[str]]:
    """Up to `size` lines that have arrived, without waiting for more. A thread reads ahead."""
    queue: Queue[str | Exception | None] = Queue(size)  # None marks the end

    def read() -> None:
        try:
            for line in lines:
                queue.put(line)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [queue.get()]
        deadline = time.monotonic() + GATHERING_SECONDS
        with suppress(Empty):
            while len(items) < size and isinstance(items[-1], str):
                items.append(queue.get(timeout=max(0, deadline - time.monotonic())))
        if window := [item for item in items if isinstance(item, str)]:
            yield window
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


def json_line(record: object) -> str:
    # JSON leaves these as they are, but many readers of lines would split at them.
    breaks = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    return json.dumps(record, ensure_ascii=False).translate(breaks)


def translations_line(source: str, found: Sequence["Translation"], **more: object) -> str:
    proof = {} if found[0].proven is None else {"proven": found[0].proven}
    keys = ("text", "log_prob", "score", "cut", "lost")
    hypotheses = [{key: getattr(each, key) for key in keys} for each in found]
    unmet = {"unmet": found[0].unmet} if found[0].unmet else {}
    return json_line({"source": source, **proof, **unmet, "hypotheses": hypotheses, **more})
