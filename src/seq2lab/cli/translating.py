"""What the commands that translate share: their options, and the loop over a long input.

Nothing here imports torch before a model is loaded, so that scoring a file does not wait for it.
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from seq2lab.cli.windows import arrived_windows, full_windows, window_size
from seq2lab.data.notices import Notices
from seq2lab.search.options import BATCH_SIZE, MBR_TEMPERATURE, OPTIONS, SEARCHES, Options

if TYPE_CHECKING:
    from seq2lab.translator import Translation, Translator

RUNS_HELP = "a run folder or a model folder; several make an ensemble"


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--length-penalty", type=float, metavar="A", help="0 for none; default: the model's own")
    add("--batch-size", type=int, metavar="N", help=f"sentences at once; default: {BATCH_SIZE}")
    add("--device", metavar="D", help="cpu, cuda, cuda:1 or mps; default: CUDA if there is one")


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--cuda-graphs", action="store_true", help="replay the beam's steps as graphs, on a GPU"
    )
    add = parser.add_argument_group("the search").add_argument
    add("--search", choices=SEARCHES, help="default: beam")
    add("--beam-size", type=int, metavar="K", help="default: the model's own; exact search starts from it")
    add(
        "--split-sentences",
        action=argparse.BooleanOptionalAction,
        help="translate a line's sentences one at a time; default: if the model was trained on single ones",
    )
    add("--recombine", type=int, metavar="N", help="beam: of prefixes with the same last N tokens, keep one")
    add("--budget", type=int, metavar="N", help=f"exact: prefixes a sentence; default: {Options.budget}")
    add("--samples", type=int, metavar="N", help=f"mbr: how many to choose among; default: {Options.samples}")

    add = parser.add_argument_group("for sample and mbr").add_argument
    add("--temperature", type=float, metavar="T", help=f"default: 1, and {MBR_TEMPERATURE} for mbr")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="draw from the fewest tokens that hold this share")
    add("--seed", type=int, metavar="N", help="default: 0")

    add_constraint_arguments(constraints := parser.add_argument_group("constraints, for every search"))
    add = constraints.add_argument
    add("--max-length", type=int, metavar="N", help="in tokens; default: the model's own")
    add("--prefix", metavar="TEXT", help="every translation begins with this")


def add_constraint_arguments(parser: argparse._ActionsContainer) -> None:
    """Those that a model folder stores."""
    add = parser.add_argument
    add("--min-length", type=int, metavar="N", help="in tokens; default: the model's own")
    add(
        "--no-repeat-ngram",
        type=int,
        metavar="N",
        help="no N tokens (of a summary, words) come twice",
    )


def search_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `Translator.search` that the command line gives."""
    names = [*OPTIONS, "prefix", "batch_size"]
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def load_translator(args: argparse.Namespace) -> "Translator":
    from seq2lab.translator import Translator

    return Translator.load(args.runs, args.device, cuda_graphs=getattr(args, "cuda_graphs", False))


def translate_lines(
    translator: "Translator",
    lines: Iterable[str],
    options: dict[str, Any],
    total: int | None = None,
    prefixes: Iterator[str] | None = None,
) -> Iterator[tuple[str, list["Translation"]]]:
    """Each line with its translations, in order, holding only a window of the input in memory.

    Without a `total` the lines come from a stream, and are answered as they arrive.
    """
    translator.search([], **options)  # a wrong setting is refused before anyone waits for input
    size, notices = window_size(options.get("batch_size", BATCH_SIZE)), Notices()
    with progress_bar(total) as bar:

        def advance(sentences: int) -> None:
            bar.update(min(sentences, notices.offset + len(texts) - bar.n))  # the bar counts lines

        for texts in arrived_windows(lines, size) if total is None else full_windows(lines, size):
            own: dict[str, Any] = {"prefix": list(islice(prefixes, len(texts)))} if prefixes else {}
            found = translator.search(texts, progress=advance, notices=notices, **options | own)
            bar.clear()
            yield from zip(texts, found, strict=True)
            notices.offset += len(texts)
            if total is None:  # a stream may never end
                notices.report()
    notices.report()


def progress_bar(total: int | None) -> tqdm:
    return tqdm(total=total, unit=" lines", delay=2, leave=False, disable=None if total else True)


def json_line(record: object) -> str:
    # JSON leaves these as they are, but many readers of lines would split at them.
    breaks = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
    return json.dumps(record, ensure_ascii=False).translate(breaks)
