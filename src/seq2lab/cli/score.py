"""Say how likely a model finds given translations.

Prints a line for each pair: its log-probability, its score under the length penalty, and then each token
with its own log-probability, all separated by tabs. What has no probability gets -inf, or in JSON null.

example:
  seq2lab score runs/my-run --input test.de --reference test.en --json
"""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seq2lab.cli import options as shared
from seq2lab.cli.lines import in_windows, json_line
from seq2lab.data.lines import printable, read_parallel

if TYPE_CHECKING:  # torch is imported once the arguments have been checked
    from seq2lab.inference.translator import Scored


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="+", **shared.RUNS)
    add("--input", type=Path, required=True, metavar="F", help="source sentences")
    add("--reference", type=Path, required=True, metavar="F", help="a translation of each")
    add("--encoding", **shared.ENCODING)
    add("--json", action="store_true", help="a JSON object a line")
    shared.add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    translator = shared.load_translator(args)
    limit, tags = translator.task.max_source_chars, translator.model.spec.source.tags
    pairs = list(read_parallel([args.input, args.reference], args.encoding, limit, tags=tags))

    def score(window: list[tuple[str, str]], progress: object, **options: Any) -> list["Scored"]:
        return translator.score([pair[0] for pair in window], [pair[1] for pair in window], **options)

    for (source, target), scored in in_windows(
        score, pairs, shared.search_options(args), len(pairs), "Scoring"
    ):
        if args.json:
            tokens = [{"token": label, "log_prob": _finite(log_prob)} for label, log_prob in scored.tokens]
            totals = {"log_prob": _finite(scored.log_prob), "score": _finite(scored.score)}
            print(json_line({"source": source, "target": target, **totals, "tokens": tokens}))
        else:
            fields = [f"{printable(label)} {log_prob:.4f}" for label, log_prob in scored.tokens]
            print(f"{scored.log_prob:.4f}", f"{scored.score:.4f}", *fields, sep="\t")


def _finite(log_prob: float) -> float | None:
    return None if log_prob == -math.inf else log_prob
