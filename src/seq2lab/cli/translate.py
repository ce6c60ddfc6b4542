"""Translate a file or standard input: one output line for each input line, in order.

It serves every task. A line is a sentence, a whole document, a string of symbols or a picture's path.

examples:
  seq2lab translate runs/my-run --input news.de --output news.en --beam-size 10
  seq2lab translate runs/my-run --input news.de --search exact --length-penalty 0 --json
  seq2lab translate runs/my-run --input news.de --glossary terms.xlsx
  seq2lab translate runs/seed-1 runs/seed-2 --input news.de
"""

import argparse
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, repeat
from pathlib import Path
from typing import BinaryIO

from seq2lab.cli import options as shared
from seq2lab.cli.lines import read_phrases, translate_lines, translations_line
from seq2lab.core.atomic import atomic_file
from seq2lab.data.compression import compressed
from seq2lab.data.languages import language_name
from seq2lab.data.lines import clean, printable, read_lines, read_parallel, read_segments, stream_lines
from seq2lab.data.segments import is_test_set
from seq2lab.errors import UserError
from seq2lab.runs.outputs import check_output, is_stream

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="+", **shared.RUNS)
    add("--input", type=Path, metavar="F", help="lines of text; default: standard input")
    add("--output", type=Path, metavar="F", help="in UTF-8; default: standard output")
    add("--prefixes", type=Path, metavar="F", help="a line for each of --input, with which it must begin")
    add("--encoding", **shared.ENCODING)
    add("--n-best", type=int, metavar="N", help="so many translations a line, separated by tabs")
    add("--json", action="store_true", help="a JSON object a line, with scores")
    shared.add_search_arguments(parser)
    shared.add_phrase_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.output:
        inputs = [args.input, *filter(None, (args.prefixes, args.glossary, args.require, args.ban))]
        check_output(args.output, "--output", inputs, args.run, streams=True)
    translator = shared.load_translator(args)
    spec = translator.model.spec
    limit, tags = translator.task.max_source_chars, spec.source.tags
    # A file is read through once first, so that a fault in its last line is not found an hour later.
    total = sum(1 for _ in _lines(args, limit, tags)) if args.input and not is_stream(args.input) else None
    by_line = {"prefix": _prefixes(args, total, limit)} if args.prefixes else {}
    options = shared.search_options(args)
    if args.glossary:
        options["glossary"] = translator.glossary(args.glossary, args.encoding)
    if not args.input and sys.stdin.isatty():
        wanted = "a string, a tab and its tags" if spec.source.tags else translator.task.line
        wanted = wanted.format(printable(language_name(spec.source_lang)))
        log.info("Type %s and press Enter. Ctrl-%s ends.", wanted, "Z" if os.name == "nt" else "D")
    lines: Iterable[str] = _lines(args, limit, tags)
    if args.require or args.ban:  # these too are checked before the first line is translated
        lines = list(lines)
        total, phrases = len(lines), read_phrases(args, lines)
        translator.phrases(total, **phrases)
        by_line |= {name: iter(rows) for name, rows in phrases.items()}
    proofs: Counter[bool | None] = Counter()
    flushes = not args.output or is_stream(args.output)
    with ExitStack() as stack:
        output = _open_output(args.output, stack)
        for source, found in translate_lines(translator, lines, options, total, **by_line):
            line = translations_line(source, found) if args.json else "\t".join(each.text for each in found)
            output.write(line.encode() + b"\n")
            if clean(source):
                proofs[found[0].proven] += 1
            if flushes:
                output.flush()
    if args.search == "exact":
        log.info("Exact search proved %d of %d translations best.", proofs[True], proofs.total())


def _lines(args: argparse.Namespace, limit: int, tags: bool) -> Iterator[str]:
    if args.input and not is_stream(args.input):
        yield from read_segments(args.input, args.encoding, limit, tags=tags)
        return
    if args.input:
        lines = read_lines(args.input, args.encoding, limit)
    else:
        # Python cannot exit while a thread waits on the buffered stream, which holds a lock.
        stdin = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        lines = stream_lines(stdin, "Standard input", args.encoding, limit)
    begun = False
    for line in lines:
        if not begun and is_test_set(args.input or Path(), line):
            raise UserError(
                "The input is SGML or XML, which cannot come down a pipe. Name the file with --input."
            )
        begun = begun or bool(line.strip())
        yield line


def _prefixes(args: argparse.Namespace, total: int | None, limit: int) -> Iterator[str]:
    if total is None or args.prefix:
        raise UserError("--prefixes needs a file as --input, and takes the place of --prefix.")
    # Aligned files may differ by blank lines at the end, and a blank line is no prefix.
    rows = read_parallel([args.input, args.prefixes], args.encoding, limit)
    return chain([prefix for _, prefix in rows], repeat(""))


def _open_output(path: Path | None, stack: ExitStack) -> BinaryIO:
    if path is None:
        return sys.stdout.buffer
    file = stack.enter_context(path.open("wb") if is_stream(path) else atomic_file(path))
    return stack.enter_context(compressed(file, path))
