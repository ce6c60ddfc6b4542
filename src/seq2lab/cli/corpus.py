"""Say what is in a corpus before training on it: counts, lengths, duplicates, copies, lines that look
misaligned, overlap between splits, and what training would drop.

examples:
  seq2lab corpus cmn.txt --source-lang zh --target-lang en
  seq2lab corpus data/train --source-lang de --target-lang en --valid data/val --test data/test
  seq2lab corpus --source-file src.txt --target-file tgt.txt --source-lang de --target-lang en
  seq2lab corpus forms.tsv --task transduction --features-column 3
  seq2lab corpus captions.csv --task captioning --images photos
"""

import argparse
import json
import logging
import re
from collections.abc import Iterator
from itertools import chain, combinations, islice
from pathlib import Path
from typing import Annotated, Any, Literal

from annotated_types import Ge

from seq2lab.analysis.corpus import Survey
from seq2lab.core.progress import progress
from seq2lab.data.corpora import Files
from seq2lab.data.filters import Filters
from seq2lab.data.kinds import TASKS
from seq2lab.data.languages import language_name
from seq2lab.data.lines import clean, printable
from seq2lab.data.overlap import LEAKS
from seq2lab.data.pairs import SHOWN_PAIRS, Pair, show_pairs
from seq2lab.data.pictures import ImageIndex
from seq2lab.data.splits import count, describe_dropped
from seq2lab.errors import UserError
from seq2lab.settings import Count, check, construct

log = logging.getLogger(__name__)

BY_NAME = {task.name: task for task in TASKS.values()}
_SETTING = re.compile(r"(data\.\w+|task)=(.*)", re.DOTALL)
# These act after a corpus is read and filtered, which is as far as this command goes.
_FOR_TRAINING = (
    *("held_out_size", "split_seed", "hold_out_lemmas", "group_references"),
    *("drop_overlap", "overlap_by", "max_source_tokens"),
)
_BAR = 20  # characters in the histogram's longest bar
_SHOWN = 5  # line numbers on a line of the report
_SHORT = dict(zip(LEAKS, ("source is held out", "target is held out"), strict=True))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    paths = "a table, the PREFIX of PREFIX.LANG, or a quoted pattern; and any data.SETTING=VALUE of training"
    add("words", nargs="*", metavar="PATH", help=paths)
    add(
        "--task", choices=BY_NAME, default="translation", help="what the corpus is for (default: translation)"
    )
    add("--source-file", metavar="F", help="in place of PATH, the first of two aligned files, or a pattern")
    add("--target-file", metavar="F", help="the second")
    add("--source-lang", metavar="L", help="a language code, such as de; translation needs both")
    add("--target-lang", metavar="L", help="likewise")
    add("--columns", metavar="S,T", help="the source and target column, by name or by number from 1")
    add("--features-column", metavar="C", help="for transduction: the column of tags")
    add("--images", metavar="DIR", help="for captioning: the pictures' folder (default: the table's)")
    add("--encoding", metavar="E", help="of the files (default: utf-8, or what XML declares)")
    add("--valid", metavar="PATH", help="a validation set, to check for overlap")
    add("--test", action="append", default=[], metavar="PATH", help="a test set, likewise; may be repeated")
    add("--max-length", type=int, metavar="N", help="as data.max_length (default: the task's)")
    add("--max-ratio", type=float, metavar="R", help="as data.max_ratio (default: the task's)")
    add("--autoencode", action="store_true", help="as data.autoencode: each source is its own target")
    add("--json", action="store_true", help="print the report as JSON")
    add("--dump", action="store_true", help="print the pairs that training would keep, as JSON Lines")


def run(args: argparse.Namespace) -> None:
    corpus = _corpus(args)
    if args.dump:
        _dump(corpus)
    elif args.json:
        print(json.dumps(_report(corpus), ensure_ascii=False))
    else:
        print("\n".join(map(printable, _lines(_report(corpus), corpus))))


def _corpus(args: argparse.Namespace) -> Files:
    check(args.max_length, Count | None, "--max-length")
    check(args.max_ratio, Annotated[float, Ge(1)] | None, "--max-ratio")
    found = [match for word in args.words if (match := _SETTING.fullmatch(word))]
    typed = {match[1].removeprefix("data."): _value(match[2]) for match in found}
    paths = [word for word in args.words if not _SETTING.fullmatch(word)]
    task = BY_NAME[check(typed.pop("task", args.task), Literal[tuple(BY_NAME)], "task")]
    for name in typed.keys() & _FOR_TRAINING:
        raise UserError(f"data.{name} acts only in training, after the corpus is read. Leave it out here.")

    names = ("source_lang", "target_lang", "features_column", "images", "encoding", "valid", "test")
    options = {name: getattr(args, name) for name in (*names, "max_length", "max_ratio", "autoencode")}
    options |= {"train": paths, "train_source": args.source_file, "train_target": args.target_file}
    options["columns"] = args.columns and _value(f"[{args.columns.strip('[]')}]")
    settings = {name: value for name, value in options.items() if value} | typed
    if not ("train_source" in settings) == ("train_target" in settings) != ("train" in settings):
        raise UserError("Name the corpus either by its PATH, or by both --source-file and --target-file.")
    if task.translates and not {"source_lang", "target_lang"} <= settings.keys():
        raise UserError("A translation needs --source-lang and --target-lang. Give both, or another --task.")
    return construct(Files, settings, "data", source_kind=task.kind)


def _value(text: str) -> str | list[str] | None:
    if text.startswith("[") and text.endswith("]"):
        return [item.strip().strip("'\"") for item in text[1:-1].split(",")]
    return None if text == "null" else text


def _dump(corpus: Files) -> None:
    if corpus.valid or corpus.test:
        raise UserError("--dump prints one corpus. Leave out --valid and --test, or dump each by itself.")
    filters, splits = Filters(corpus), corpus.pairs()
    for line in corpus.describe():
        log.info(line)
    for pair in splits["train"]:
        if not filters.reason(clean(pair.source), clean(pair.target)):
            print(json.dumps(_record(pair, corpus), ensure_ascii=False))
    if dropped := count(filters.dropped()):
        log.info(f"{describe_dropped(dropped)}.")
    if len(splits) > 1:
        log.info("The corpus has its own splits, and these are the rows for training.")


def _record(pair: Pair, corpus: Files) -> dict[str, str]:
    source, _, tags = pair.source.rpartition("\t") if corpus.has_tags else (pair.source, "", "")
    return {"source": clean(source), "target": clean(pair.target)} | ({"tags": tags} if tags else {})


def _report(corpus: Files) -> dict[str, Any]:
    splits = corpus.pairs()
    first = list(islice(rest := iter(splits["train"]), SHOWN_PAIRS))
    splits["train"] = chain(first, rest)
    if not corpus.task.reads_text:
        splits.update(ImageIndex(splits).pairs)
    names = sorted(splits, key=lambda name: name != "train")
    surveys = {name: Survey(progress(splits[name], f"Surveying {name}"), corpus) for name in names}
    train, *held_out = surveys.values()
    rule = train.rule()
    return {
        **train.summary(held_out),
        "reading": corpus.describe(),
        "first_pairs": [_record(pair, corpus) for pair in first],
        "overlap": [
            {"split": later, "pairs": surveys[later].pairs, "with": earlier}
            | surveys[later].overlap(surveys[earlier], rule)
            for earlier, later in combinations(surveys, 2)
        ],
        "overlap_note": rule.describe() if corpus.task.reads_text else None,
    }


def _lines(report: dict[str, Any], corpus: Files) -> Iterator[str]:
    translates = corpus.task.translates
    languages = (corpus.source_lang, corpus.target_lang) if translates else ("", "")
    names = [*map(language_name, languages)] if translates else [side.title() for side in report["lengths"]]
    named = filter(None, (corpus.train, corpus.train_source, corpus.train_target))
    where = " and ".join(paths if isinstance(paths, str) else ", ".join(paths) for paths in named)
    yield f"{where}: {report['pairs']:,} pairs" + (f", {' to '.join(names)}" if translates else "")
    yield from report["reading"]
    yield from show_pairs((_shown(pair, corpus) for pair in report["first_pairs"]), languages)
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
    if misaligned := report["misaligned"]:
        yield "Possibly misaligned"
        yield _finding("odd lengths", misaligned["odd_lengths"])
        yield _finding("numbers differ", misaligned["numbers_differ"])
        yield _finding("shifted stretches", {"count": len(misaligned["shifts"]), "lines": []})
        for shift in misaligned["shifts"][:_SHOWN]:
            where = f"{abs(shift['by'])} {'below' if shift['by'] > 0 else 'above'}"
            yield f"    about lines {shift['from']} to {shift['to']}: each source fits the target {where}"
    if report["overlap"]:
        for side in ("Source", "Target"):
            yield f"{side}{' sentences' if translates else 's'} in two splits"
            for overlap in report["overlap"]:
                found = overlap if side == "Source" else overlap["targets"]
                yield _finding(f"{overlap['split']} also in {overlap['with']}", found)
        yield from filter(None, [report["overlap_note"]])


def _shown(record: dict[str, str], corpus: Files) -> tuple[str, str]:
    source = record["source"] if corpus.task.reads_text else Path(record["source"]).name
    return f"{source} {record.get('tags', '')}".strip(), record["target"]


def _length_lines(lengths: dict[str, Any], names: list[str]) -> Iterator[str]:
    def row(label: str, cells: list[str]) -> str:
        return (f"  {label:<10}" + "".join(f"{cell:<{_BAR + 14}}" for cell in cells)).rstrip()

    sides = list(lengths.values())
    yield "Length in words (characters, in a script without spaces)"
    yield row("", [f"{name:>11}" for name in names])
    tallest = max(1, *(span["count"] for side in sides for span in side["histogram"]))
    for spans in zip(*(side["histogram"] for side in sides), strict=True):
        label = f"{spans[0]['from']}-{spans[0]['to']}" if spans[0]["to"] else f"{spans[0]['from']}+"
        counts = (span["count"] for span in spans)
        yield row(label, [f"{n:>11,} {'#' * round(_BAR * n / tallest)}" for n in counts])
    for key in ("median", "p95", "longest", "total"):
        yield row("95% up to" if key == "p95" else key, [f"{side[key]:>11,}" for side in sides])


def _finding(label: str, finding: dict[str, Any]) -> str:
    lines = ", ".join(map(str, finding["lines"][:_SHOWN])) + (", ..." if finding["count"] > _SHOWN else "")
    where = f"  line{'s' * (finding['count'] > 1)} {lines}" if finding["lines"] else ""
    return f"  {label:<22}{finding['count']:>10,}{where}"
