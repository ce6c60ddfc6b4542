"""Write a page that shows how a model finds a few outputs: attention, runners-up and the beam's tree.

It serves every task. A source is a line as seq2lab translate reads it, or a picture. The page is one file,
and needs no network or server.

examples:
  seq2lab explain runs/my-run --text "The red car is small." --html car.html --beam-size 1,3,5
  seq2lab explain runs/my-captioner --picture dog.jpg --html dog.html
  seq2lab explain --demo --html demo.html
"""

import argparse
import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING

from seq2lab.cli import options as shared
from seq2lab.cli.lines import read_phrases
from seq2lab.core.atomic import write_atomically
from seq2lab.data.lines import clean, printable, read_segments
from seq2lab.data.pictures import is_picture_name
from seq2lab.errors import UserError
from seq2lab.report.page import build_page
from seq2lab.runs.outputs import check_output
from seq2lab.search.options import MOST_EXPLAINED, WIDEST_EXPLAINED, LengthPenalty
from seq2lab.settings import check

if TYPE_CHECKING:
    from seq2lab.inference.translator import Translator

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", **shared.RUN)
    add("--input", type=Path, metavar="F", help=f"a source a line, at most {MOST_EXPLAINED}")
    add("--text", action="append", metavar="S", help="a source, in place of --input; may be repeated")
    add("--picture", type=Path, nargs="+", action="extend", metavar="F", help="pictures, in place of --input")
    add("--demo", action="store_true", help="a small table on which greedy fails, in place of RUN")
    add("--html", type=Path, required=True, metavar="F", help="the page to write")
    add(
        "--beam-size", metavar="K,K", help=f"from 1 to {WIDEST_EXPLAINED}; default: 1,3,5 and the model's own"
    )
    add("--length-penalty", **shared.PENALTY)
    shared.add_constraint_arguments(parser)
    add("--encoding", **shared.ENCODING)
    shared.add_loading_arguments(parser)
    shared.add_phrase_arguments(parser)


def run(args: argparse.Namespace) -> None:
    sources = sum(each is not None for each in (args.input, args.text, args.picture)) + args.demo
    if sources != 1 or bool(args.run) == args.demo:
        raise UserError("Give RUN with one of --input, --text and --picture, or give --demo without them.")
    if args.demo:
        shared.refuse_model_options(args, "--demo")
    tables = [*filter(None, (args.glossary, args.require, args.ban))]
    check_output(
        args.html, "--html", [args.input, *tables] if args.input else tables, [args.run] if args.run else []
    )
    sizes = None if args.beam_size is None else _beam_sizes(args.beam_size)
    translator = shared.load_translator(args) if args.run else None
    from seq2lab.analysis import explaining  # with torch, so after the arguments are checked

    if translator:
        scoring = {name: getattr(args, name) for name in explaining.SCORING}
        items, terms = _items(args, translator), translator.glossary(args.glossary, args.encoding)
        html = explaining.page(translator, items, sizes, scoring, glossary=terms, **read_phrases(args, items))
    elif args.min_length is None and args.no_repeat_ngram is None and not tables:
        penalty = check(args.length_penalty or 0.0, LengthPenalty, "The length penalty")
        html = build_page("explain", explaining.explain_demo(sizes or [1, 2, 3], penalty))
    else:
        raise UserError("The demo has no constraints. Leave out --min-length, --no-repeat-ngram and phrases.")
    write_atomically(args.html, html)
    log.info("Wrote %s. Open it in a browser.", printable(str(args.html)))


def _beam_sizes(given: str) -> list[int]:
    fields = given.replace(",", " ").split()
    sizes = {int(field) if re.fullmatch(r"\d{1,3}", field) else 0 for field in fields}
    if not sizes or min(sizes) < 1 or max(sizes) > WIDEST_EXPLAINED:
        raise UserError(
            f"--beam-size takes sizes from 1 to {WIDEST_EXPLAINED}, such as 1,3,5. "
            "seq2lab diagnose measures wider beams."
        )
    return sorted(sizes)


def _items(args: argparse.Namespace, translator: "Translator") -> list[str]:
    """Normalised, and with the blank ones, so that a message can give a line's number."""
    from seq2lab.analysis import explaining

    task, tags = translator.task, translator.model.spec.source.tags
    pictures = args.picture or ([args.input] if args.input and is_picture_name(args.input) else [])
    if pictures and task.reads_text:
        raise UserError(f"This model reads {task.kind}, not pictures. Give it text, with --text or --input.")
    given = [str(path.absolute()) for path in pictures] or args.text
    lines, filled = [], 0
    for line in given or read_segments(args.input, args.encoding, task.max_source_chars, tags=tags):
        lines.append(line)
        explaining.refuse_too_many(filled := filled + bool(clean(line)), task)
    items = translator.model.source.normalise(explaining.split_lines(translator, lines))
    if not task.reads_text:
        check_output(args.html, "--html", [Path(item) for item in items if item])
    if not any(items):
        raise UserError(f"{args.input or '--text'} is blank. Give a {task.source_noun} to explain.")
    return items
