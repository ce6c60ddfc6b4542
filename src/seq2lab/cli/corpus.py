"""Say what is in a corpus before training on it: counts, lengths, duplicates, copies, lines that look
misaligned, overlap between splits, and what training would drop.

examples:
  seq2lab corpus cmn.txt --source-lang zh --target-lang en
  seq2lab corpus data/train --source-lang de --target-lang en --valid data/val --test data/test
  seq2lab corpus --source-file src.txt --target-file tgt.txt --source-lang de --target-lang en
"""

import argparse
import json
import logging
from collections.abc import Iterator
from itertools import chain, combinations, islice
from typing import Annotated, Any

from annotated_types import Ge

from seq2lab.analysis.corpus import Survey
from seq2lab.data.corpora import Files
from seq2lab.data.filters import MAX_LENGTH, MAX_RATIO
from seq2lab.data.languages import language_name
from seq2lab.data.lines import clean, printable
from seq2lab.data.overlap import LEAKS
from seq2lab.data.pairs import SHOWN_PAIRS, progress, show_pairs
from seq2lab.data.splits import count, describe_dropped
from seq2lab.errors import UserError
from seq2lab.settings import Count, check

log = logging.getLogger(__name__)

_BAR = 20  # characters in the histogram's longest bar
_SHOWN = 8  # line numbers on a line of the report
_SHORT = dict(zip(LEAKS, ("source is held out", "target is held out"), strict=True))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", metavar="PATH", help="a table, the PREFIX of PREFIX.LANG, or a quoted pattern")
    add("--source-file", metavar="F", help="in place of PATH, the first of two aligned files, or a pattern")
    add("--target-file", metavar="F", help="the second")
    add("--source-lang", required=True, metavar="L", help="a language code, such as de")
    add("--target-lang", required=True, metavar="L")
    add("--columns", metavar="S,T", help="the source and target column, by name or by number from 1")
    add("--encoding", metavar="E", help="of the files (default: utf-8, or what XML declares)")
    add("--valid", metavar="PATH", help="a validation set, to check for overlap")
    add("--test", action="append", default=[], metavar="PATH", help="a test set, likewise; may be repeated")
    add("--max-length", type=int, metavar="N", help=f"as data.max_length (default: {MAX_LENGTH})")
    add("--max-ratio", type=float, metavar="R", help=f"as data.max_ratio (default: {MAX_RATIO:g})")
    add("--autoencode", action="store_true", help="as data.autoencode: each source is its own target")
    add("--json", action="store_true", help="print the report as JSON")
    add("--dump", action="store_true", help="print the pairs that training would keep, as JSON Lines")


def run(args: argparse.Namespace) -> None:
    check(args.max_length, Count | None, "--max-length")
    check(args.max_ratio, Annotated[float, Ge(1)] | None, "--max-ratio")
    if not bool(args.source_file) == bool(args.target_file) != bool(args.path):
        raise UserError("Name the corpus either by its PATH, or by both --source-file and --target-file.")
    corpus = Files(
        source_lang=args.source_lang,
        target_lang=args.target_lang,
        train=args.path,
        train_source=args.source_file,
        train_target=args.target_file,
        valid=args.valid,
        test=args.test,
        columns=[name.strip() for name in args.columns.strip("[]").split(",")] if args.columns else None,
        encoding=args.encoding,
        max_length=args.max_length or "auto",
        max_ratio=args.max_ratio or "auto",
        autoencode=args.autoencode,
    )
    if args.dump:
        _dump(corpus)
    elif args.json:
        print(json.dumps(_report(corpus), ensure_ascii=False))
    else:
        print("\n".join(map(printable, _lines(_report(corpus), corpus))))


def _dump(corpus: Files) -> None:
    if corpus.valid or corpus.test:
        raise UserError("--dump prints one corpus. Leave out --valid and --test, or dump each by itself.")
    filters = corpus.filters()
    for pair in corpus.pairs()["train"]:
        source, target = clean(pair.source), clean(pair.target)
        if not filters.reason(source, target):
            print(json.dumps({"source": source, "target": target}, ensure_ascii=False))
    if dropped := count(filters.dropped()):
        log.info(f"{describe_dropped(dropped)}.")


def _report(corpus: Files) -> dict[str, Any]:
    splits = corpus.pairs()
    first = list(islice(rest := iter(splits["train"]), SHOWN_PAIRS))
    splits["train"] = chain(first, rest)
    surveys = {name: Survey(progress(pairs, name), corpus.filters()) for name, pairs in splits.items()}
    train, *held_out = surveys.values()
    rule = train.rule()
    return {
        **train.summary(held_out),
        "first_pairs": [{"source": clean(pair.source), "target": clean(pair.target)} for pair in first],
        "overlap": [
            {"split": later, "pairs": surveys[later].pairs, "with": earlier}
            | surveys[later].overlap(surveys[earlier], rule)
            for earlier, later in combinations(surveys, 2)
        ],
        "overlap_note": rule.describe(),
    }


def _lines(report: dict[str, Any], corpus: Files) -> Iterator[str]:
    languages = corpus.source_lang, corpus.target_lang
    names = list(map(language_name, languages))
    where = corpus.train or f"{corpus.train_source} and {corpus.train_target}"
    yield f"{where}: {report['pairs']:,} pairs, {' to '.join(names)}"
    yield from show_pairs((pair.values() for pair in report["first_pairs"]), languages)
    yield ""
    yield from _length_lines(report["lengths"], names)
    yield ""
    yield f"Training would keep {report['kept']:,} pairs; {report['pairs'] - report['kept']:,} dropped"
    for reason, finding in report["dropped"].items():
        yield _finding(_SHORT.get(reason, reason), finding)
    if report["refusal"]:
        yield f"Training would not start. {report['refusal']}"
    yield "Repeats"
    yield _finding("duplicate pairs", report["duplicates"])
    yield _finding("repeated sources", report["repeated_sources"])
    yield _finding("copies of the source", report["copies"])
    yield "Possibly misaligned"
    yield from _misaligned_lines(report["misaligned"])
    if report["overlap"]:
        for side in ("Source", "Target"):
            yield f"{side} sentences in two splits"
            for overlap in report["overlap"]:
                found = overlap if side == "Source" else overlap["targets"]
                yield _finding(f"{overlap['split']} also in {overlap['with']}", found)
        yield from filter(None, [report["overlap_note"]])


def _length_lines(lengths: dict[str, Any], names: list[str]) -> Iterator[str]:
    def row(label: str, cells: list[str]) -> str:
        return (f"  {label:<10}" + "".join(f"{cell:<{_BAR + 14}}" for cell in cells)).rstrip()

    sides = list(lengths.values())
    yield "Length in words (characters, in a script without spaces)"
    yield row("", [f"{name:>11}" for name in names])
    tallest = max(1, *(span["count"] for side in sides for span in side["histogram"]))
    for spans in zip(*(side["histogram"] for side in sides), strict=True):
        label = f"{spans[0]['from']}-{spans[0]['to']}" if spans[0]["to"] else f"{spans[0]['from']}+"
        yield row(
            label, [f"{span['count']:>11,} {'#' * round(_BAR * span['count'] / tallest)}" for span in spans]
        )
    for key in ("median", "p95", "longest", "total"):
        yield row("95% up to" if key == "p95" else key, [f"{side[key]:>11,}" for side in sides])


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
