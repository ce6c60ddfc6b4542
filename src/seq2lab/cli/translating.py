"""What the commands that translate share: their options, and their pace through a long input."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice

from tqdm import tqdm

from seq2lab.models.fast.heap import keep_freed_memory
from seq2lab.translator import BATCH_SIZE, Translation, Translator

BATCHES_AT_ONCE = 16  # so many batches' worth of lines are read, and sorted by length, together


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--beam-size", type=int, metavar="K", help="default: the model's own")
    parser.add_argument(
        "--length-penalty", type=float, metavar="A", help="0 for none; default: the model's own"
    )
    parser.add_argument("--search", choices=["beam", "greedy"], default="beam")
    parser.add_argument(
        "--batch-size", type=int, default=BATCH_SIZE, metavar="N", help="1 answers line by line"
    )
    parser.add_argument(
        "--device", metavar="D", help="cpu, cuda, cuda:1 or mps; default: CUDA if there is one"
    )


def translate_lines(
    translator: Translator,
    lines: Iterable[str],
    args: argparse.Namespace,
    n_best: int = 1,
    total: int | None = None,
) -> Iterator[tuple[str, list[Translation]]]:
    """Each line with its translations, in order, holding only a window of the input in memory."""

    def search(texts: list[str]) -> list[list[Translation]]:
        return translator.search(
            texts,
            n_best=n_best,
            beam_size=1 if args.search == "greedy" else args.beam_size,
            length_penalty=args.length_penalty,
            batch_size=args.batch_size,
        )

    keep_freed_memory()
    search([])  # a wrong setting is refused before anyone waits for input
    window = 1 if args.batch_size == 1 else args.batch_size * BATCHES_AT_ONCE
    lines = iter(lines)
    with tqdm(total=total, unit=" lines", delay=2, leave=False, disable=None if total else True) as bar:
        while texts := list(islice(lines, window)):
            found = search(texts)
            bar.clear()
            yield from zip(texts, found, strict=True)
            bar.update(len(texts))
