"""Say what is in a corpus before training on it: counts, lengths, duplicates, copies, lines that look
misaligned, overlap between splits, and what training would drop.

examples:
  seq2lab corpus cmn.txt --source-lang zh --target-lang en
  seq2lab corpus data/train --source-lang de --target-lang en --valid data/val --test data/test
"""

import argparse
import json
import logging
from collections import Counter
from collections.abc import Iterator
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge
from tqdm import tqdm

from seq2lab.analysis.corpus import Survey
from seq2lab.data.filters import MAX_LENGTH, MAX_RATIO, drop_reason
from seq2lab.data.languages import language_name
from seq2lab.data.lines import clean, printable
from seq2lab.data.pairs import Pair
from seq2lab.data.readers import read_together
from seq2lab.data.splits import LEAK, describe_dropped
from seq2lab.errors import UserError
from seq2lab.settings import Count, check

log = logging.getLogger(__name__)

_BAR = 20  # characters in the histogram's longest bar
_SHOWN = 8  # line numbers on a line of the report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="a table file, or the PREFIX of PREFIX.LANG[.gz]")
    add("--source-lang", required=True, metavar="L", help="a language code, such as de")
    add("--target-lang", required=True, metavar="L")
    add("--columns", metavar="S,T", help="the source and target column, by name or by number from 1")
    add("--encoding", default="utf-8", metavar="E", help="of the files (default: %(default)s)")
    add("--valid", type=Path, metavar="PATH", help="a validation set, to check for overlap")
    add("--test", type=Path, metavar="PATH", help="a test set, to check for overlap")
    add(
        "--max-length",
        type=int,
        default=MAX_LENGTH,
        metavar="N",
        help="as data.max_length (default: %(default)s)",
    )
    add(
        "--max-ratio",
        type=float,
        default=MAX_RATIO,
        metavar="R",
        help="as data.max_ratio (default: %(default)s)",
    )
    add("--json", action="store_true", help="print the report as JSON")
    add("--dump", action="store_true", help="print the pairs that training would keep, as JSON Lines")


def run(args: argparse.Namespace) -> None:
    check(args.max_length, Count, "--max-length")
    check(args.max_ratio, Annotated[float, Ge(1)], "--max-ratio")
    if args.dump:
        _dump(args)
    elif args.json:
        print(json.dumps(_report(args), ensure_ascii=False))
    else:
        print("\n".join(map(printable, _lines(_report(args), args))))


def _read(args: argparse.Namespace) -> dict[str, Iterator[Pair]]:
    columns = [name.strip() for name in args.columns.strip("[]").split(",")] if args.columns else None
    given = {"train": args.path, "valid": args.valid, "test": args.test}
    paths = {split: path.expanduser() for split, path in given.items() if path is not None}
    parts = read_together(list(paths.values()), args.source_lang, args.target_lang, columns, args.encoding)
    return dict(zip(paths, parts, strict=True))


def _dump(args: argparse.Namespace) -> None:
    if args.valid or args.test:
        raise UserError("--dump prints one corpus. Leave out --valid and --test, or dump each by itself.")
    dropped: Counter[str] = Counter()
    for pair in _read(args)["train"]:
        source, target = clean(pair.source), clean(pair.target)
        if reason := drop_reason(source, target, args.max_length, args.max_ratio):
            dropped[reason] += 1
        else:
            print(json.dumps({"source": source, "target": target}, ensure_ascii=False))
    if dropped:
        log.info(f"{describe_dropped(dropped)}.")


def _report(args: argparse.Namespace) -> dict[str, Any]:
    surveys = {}
    first: list[Pair] = []
    for split, pairs in _read(args).items():
        head = list(islice(pairs, 3))
        first = first or head
        with tqdm(chain(head, pairs), split, unit=" pairs", leave=False, disable=None, delay=1) as bar:
            surveys[split] = Survey(bar, max_length=args.max_length, max_ratio=args.max_ratio)
    surveys["train"].drop_leaks([survey for split, survey in surveys.items() if split != "train"])
    return {
        **surveys["train"].summary(),
        "first_pairs": [{"source": clean(pair.source), "target": clean(pair.target)} for pair in first],
        "overlap": [
            {"split": later, "pairs": surveys[later].pairs, "with": earlier}
            | surveys[later].overlap(surveys[earlier])
            for earlier, later in combinations(surveys, 2)
        ],
    }


def _lines(report: dict[str, Any], args: argparse.Namespace) -> Iterator[str]:
    names = {"source": language_name(args.source_lang), "target": language_name(args.target_lang)}
    yield f"{args.path}: {report['pairs']:,} pairs, {names['source']} to {names['target']}"
    width = max(map(len, names.values())) + 1
    for pair in report["first_pairs"]:
        for side, text in pair.items():
            yield f"  {names[side] + ':':<{width}} {text[:100]}{'...' * (len(text) > 100)}"
    yield ""
    yield from _length_lines(report["lengths"], names)
    yield ""
    yield f"Training would keep {report['kept']:,} pairs; {report['pairs'] - report['kept']:,} dropped"
    for reason, finding in report["dropped"].items():
        yield _finding("also in valid or test" if reason == LEAK else reason, finding)
    yield "Repeats"
    yield _finding("duplicate pairs", report["duplicates"])
    yield _finding("repeated sources", report["repeated_sources"])
    yield _finding("copies of the source", report["copies"])
    yield "Possibly misaligned"
    yield from _misaligned_lines(report["misaligned"])
    if report["overlap"]:
        yield "Source sentences in two splits"
    for overlap in report["overlap"]:
        yield _finding(f"{overlap['split']} also in {overlap['with']}", overlap)


def _length_lines(lengths: dict[str, Any], names: dict[str, str]) -> Iterator[str]:
    def row(label: str, cells: list[str]) -> str:
        return (f"  {label:<10}" + "".join(f"{cell:<{_BAR + 14}}" for cell in cells)).rstrip()

    sides = list(lengths.values())
    yield "Length in words (characters, in a script without spaces)"
    yield row("", [f"{name:>11}" for name in names.values()])
    tallest = max(1, *(span["count"] for side in sides for span in side["histogram"]))
    for spans in zip(*(side["histogram"] for side in sides), strict=True):
        label = f"{spans[0]['from']}-{spans[0]['to']}" if spans[0]["to"] else f"{spans[0]['from']}+"
        yield row(
            label, [f"{span['count']:>11,} {'#' * round(_BAR * span['count'] / tallest)}" for span in spans]
        )
    for key, label in (
        ("median", "median"),
        ("p95", "95% up to"),
        ("longest", "longest"),
        ("total", "total"),
    ):
        yield row(label, [f"{side[key]:>11,}" for side in sides])


def _misaligned_lines(misaligned: dict[str, Any]) -> Iterator[str]:
    yield _finding("odd lengths", misaligned["odd_lengths"])
    yield _finding("numbers differ", misaligned["numbers_differ"])
    yield _finding("shifted stretches", {"count": len(misaligned["shifts"]), "lines": []})
    for shift in misaligned["shifts"][:_SHOWN]:
        where = f"{abs(shift['by'])} {'below' if shift['by'] > 0 else 'above'}"
        yield f"    about lines {shift['from']} to {shift['to']}: each source fits the target {where}"


def _finding(label: str, finding: dict[str, Any]) -> str:
    lines = ", ".join(map(str, finding["lines"][:_SHOWN])) + (", ..." if finding["count"] > _SHOWN else "")
    where = f"  line{'s' * (finding['count'] > 1)} {lines}" if finding["lines"] else ""
    return f"  {label:<22}{finding['count']:>10,}{where}"
