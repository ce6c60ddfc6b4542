"""Translate a file or standard input: one output line for each input line, in order.

example:
  seq2lab translate runs/my-run --input news.de --output news.en --beam-size 10
"""

import argparse
import gzip
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from seq2lab.atomic import atomic_file
from seq2lab.cli.translating import add_search_arguments, translate_lines
from seq2lab.errors import UserError
from seq2lab.text.languages import language_name
from seq2lab.text.lines import MAX_SENTENCE_CHARS, printable, read_lines, stream_lines
from seq2lab.translator import Translation, Translator

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder or a model folder")
    parser.add_argument("--input", type=Path, metavar="F", help="a sentence a line; default: standard input")
    parser.add_argument("--output", type=Path, metavar="F", help="default: standard output")
    parser.add_argument("--encoding", default="utf-8", metavar="E", help="of the input; output is UTF-8")
    parser.add_argument(
        "--n-best", type=int, default=1, metavar="N", help="so many a line, separated by tabs"
    )
    parser.add_argument("--json", action="store_true", help="a JSON object a line, with scores")
    add_search_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.output:
        _check_output(args.output, args.input)
    # A file is read through once first, so that a fault in its last line is not found an hour later.
    total = sum(1 for _ in _lines(args)) if args.input and not _is_stream(args.input) else None
    translator = Translator.load(args.run, args.device)
    if not args.input and sys.stdin.isatty():
        args.batch_size = 1
        language = printable(language_name(translator.model.spec.source_lang))
        log.info(
            "Type a sentence in %s and press Enter. Ctrl-%s ends.", language, "Z" if os.name == "nt" else "D"
        )
    with ExitStack() as stack:
        output = _open_output(args.output, stack)
        for source, translations in translate_lines(translator, _lines(args), args, args.n_best, total):
            line = _as_json(source, translations) if args.json else "\t".join(t.text for t in translations)
            output.write(line.encode() + b"\n")
            if not args.output:
                output.flush()


def _lines(args: argparse.Namespace) -> Iterator[str]:
    if args.input:
        return read_lines(args.input, args.encoding, MAX_SENTENCE_CHARS)
    return stream_lines(sys.stdin.buffer, "Standard input", args.encoding, MAX_SENTENCE_CHARS)


def _is_stream(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _check_output(output: Path, source: Path | None) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise UserError(f"Cannot write {output}. Give --output the name of a file in a folder that exists.")
    if output.is_file() and (source is None or source.exists()):
        read = source.stat() if source else os.fstat(0)
        if os.path.samestat(read, output.stat()):
            raise UserError(f"{output} is the input, and would be lost. Give --output another name.")


def _open_output(path: Path | None, stack: ExitStack) -> IO[bytes] | gzip.GzipFile:
    if path is None:
        return sys.stdout.buffer
    file = stack.enter_context(path.open("wb") if _is_stream(path) else atomic_file(path))
    return stack.enter_context(gzip.GzipFile("", "wb", fileobj=file)) if path.suffix == ".gz" else file


def _as_json(source: str, translations: list[Translation]) -> str:
    hypotheses = [{"text": t.text, "log_prob": t.log_prob, "score": t.score} for t in translations]
    line = json.dumps({"source": source, "hypotheses": hypotheses}, ensure_ascii=False)
    # JSON leaves these as they are, but many readers of lines would split at them.
    return line.translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
