"""The commands' lines, in and out. A long input is taken a window at a time, whose lines are batched."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from queue import Empty, Queue
from typing import TYPE_CHECKING, Any, TypeVar

from seq2lab.core.progress import Progress
from seq2lab.data.notices import Notices
from seq2lab.search.options import BATCH_SIZE

if TYPE_CHECKING:
    from seq2lab.inference.translator import Translation, Translator

T = TypeVar("T")

BATCHES_AT_ONCE = 16
GATHERING_SECONDS = 0.02  # how long a line from a pipe waits for others to join its window


def translate_lines(
    translator: "Translator",
    lines: Iterable[str],
    options: dict[str, Any],
    total: int | None = None,
    prefixes: Iterator[str] | None = None,
) -> Iterator[tuple[str, list["Translation"]]]:
    from seq2lab.search.batches import default_batch_size  # with torch

    def search(texts: list[str], **given: Any) -> list[list["Translation"]]:
        own: dict[str, Any] = {"prefix": list(islice(prefixes, len(texts)))} if prefixes else {}
        return translator.search(texts, **given | own)

    return in_windows(search, lines, options, total, usual_batch=default_batch_size(translator.device))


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
    return json_line({"source": source, **proof, "hypotheses": hypotheses, **more})
