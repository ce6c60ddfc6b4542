"""Two files with a sentence on each line."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from seq2lab.data.lines import read_parallel
from seq2lab.data.pairs import Pair
from seq2lab.data.readers.direction import contradicts, describe, romanised_hint
from seq2lab.data.readers.request import SAMPLE, SIDES, Request
from seq2lab.errors import UserError


def read_aligned(request: Request, files: Sequence[Path]) -> Iterator[Pair]:
    rows = read_parallel(files, request.encoding)
    sample = list(islice(rows, SAMPLE))
    for side, language in zip(SIDES, request.languages, strict=True):
        column = [row[side] for row in sample]
        if contradicts(column, language):
            raise UserError(
                f"{files[side]} {describe(column, language)}. Check the files' names, data.source_lang and "
                f"data.target_lang. {romanised_hint(language)}"
            )
    for line, (source, target) in enumerate(chain(sample, rows), 1):
        yield Pair(source, target, line)
