"""Say how likely a model finds given translations.

Prints a line for each pair: its log-probability, its score under the length penalty, and then each token
with its own log-probability, all separated by tabs.

example:
  seq2lab score runs/my-run --input test.de --reference test.en --json
"""

import argparse
from pathlib import Path

from seq2lab.cli.translating import (
    RUNS_HELP,
    add_model_arguments,
    json_line,
    load_translator,
    progress_bar,
    search_options,
)
from seq2lab.cli.windows import full_windows, window_size
from seq2lab.data.kinds import most_characters
from seq2lab.data.lines import printable, read_parallel
from seq2lab.data.notices import Notices
from seq2lab.search.options import BATCH_SIZE
from seq2lab.translator import Scored


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN", help=RUNS_HELP)
    add("--input", type=Path, required=True, metavar="F", help="source sentences")
    add("--reference", type=Path, required=True, metavar="F", help="a translation of each")
    add("--encoding", default="utf-8", metavar="E", help="of both files")
    add("--json", action="store_true", help="a JSON object a line")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    translator, options = load_translator(args), search_options(args)
    spec = translator.model.spec.source
    limit = most_characters(spec.kind)
    pairs = list(read_parallel([args.input, args.reference], args.encoding, limit, tags=spec.tags))
    translator.score([], [], **options)  # refuses a wrong setting, even for an empty file
    notices = Notices()
    with progress_bar(len(pairs)) as bar:
        for window in full_windows(pairs, window_size(options.get("batch_size", BATCH_SIZE))):
            sources, targets = zip(*window, strict=True)
            scores = translator.score(sources, targets, notices=notices, **options)
            bar.clear()
            for (source, target), scored in zip(window, scores, strict=True):
                print(_as_json(source, target, scored) if args.json else _as_text(scored))
            bar.update(len(window))
            notices.offset += len(window)
    notices.report()


def _as_text(scored: Scored) -> str:
    tokens = [f"{printable(label)} {log_prob:.4f}" for label, log_prob in scored.tokens]
    return "\t".join([f"{scored.log_prob:.4f}", f"{scored.score:.4f}", *tokens])


def _as_json(source: str, target: str, scored: Scored) -> str:
    tokens = [{"token": label, "log_prob": log_prob} for label, log_prob in scored.tokens]
    return json_line({"source": source, "target": target, **scored._asdict(), "tokens": tokens})
