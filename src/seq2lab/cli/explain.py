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

from tqdm import tqdm

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.demo import explain_demo
from seq2lab.analysis.explanation import Record, explain_source
from seq2lab.analysis.wording import NOUNS, described, task_in_words
from seq2lab.atomic import write_atomically
from seq2lab.cli.outputs import check_output
from seq2lab.cli.translating import add_constraint_arguments
from seq2lab.data.kinds import SourceKind, most_characters
from seq2lab.data.languages import base_language
from seq2lab.data.lines import clean, printable, read_segments
from seq2lab.data.notices import Notices
from seq2lab.data.pictures.files import is_picture_name
from seq2lab.errors import UserError
from seq2lab.report.page import build_page
from seq2lab.report.sources import excerpt, picture_url, thumbnail
from seq2lab.search.options import LengthPenalty, choose_options
from seq2lab.settings import check
from seq2lab.translator import Translator

log = logging.getLogger(__name__)

# Beyond these the page can no longer be read.
MAX_SOURCES, MAX_TOKENS, MAX_DOCUMENT_TOKENS, MAX_BEAM_SIZE = 20, 200, 2000, 12
PICTURE_SIZE = 520  # pixels of the longer side


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=Path, metavar="RUN", help="a run folder or a model folder")
    add("--input", type=Path, metavar="F", help=f"a source a line, at most {MAX_SOURCES}")
    add("--text", action="append", metavar="S", help="a source, in place of --input; may be repeated")
    add("--picture", type=Path, nargs="+", action="extend", metavar="F", help="pictures, in place of --input")
    add("--demo", action="store_true", help="a small table on which greedy fails, in place of RUN")
    add("--html", type=Path, required=True, metavar="F", help="the page to write")
    add("--beam-size", metavar="K,K", help=f"from 1 to {MAX_BEAM_SIZE}; default: 1,3,5 and the model's own")
    add("--length-penalty", type=float, metavar="A", help="0 for none; default: the model's own")
    add_constraint_arguments(parser)
    add("--encoding", default="utf-8", metavar="E", help="of the input")
    add("--device", metavar="D", help="cpu, cuda, cuda:1 or mps; default: CUDA if there is one")


def run(args: argparse.Namespace) -> None:
    sources = sum(each is not None for each in (args.input, args.text, args.picture)) + args.demo
    if sources != 1 or bool(args.run) == args.demo:
        raise UserError("Give RUN with one of --input, --text and --picture, or give --demo without them.")
    check_output(args.html, "--html", [args.input] if args.input else [], [args.run] if args.run else [])
    sizes = None if args.beam_size is None else _beam_sizes(args.beam_size)
    if not args.demo:
        explanation = _explain(args, sizes)
    elif args.min_length is None and args.no_repeat_ngram is None:
        penalty = check(args.length_penalty or 0.0, LengthPenalty, "The length penalty")
        explanation = explain_demo(sizes or [1, 2, 3], penalty)
    else:
        raise UserError("The demo has no constraints. Leave out --min-length and --no-repeat-ngram.")
    write_atomically(args.html, build_page("explain", explanation))
    log.info("Wrote %s. Open it in a browser.", printable(str(args.html)))


def _beam_sizes(given: str) -> list[int]:
    fields = given.replace(",", " ").split()
    sizes = {int(field) if re.fullmatch(r"\d{1,3}", field) else 0 for field in fields}
    if not sizes or min(sizes) < 1 or max(sizes) > MAX_BEAM_SIZE:
        raise UserError(
            f"--beam-size takes sizes from 1 to {MAX_BEAM_SIZE}, such as 1,3,5. "
            "seq2lab diagnose measures wider beams."
        )
    return sorted(sizes)


def _lines(args: argparse.Namespace, kind: SourceKind) -> list[str]:
    """With the blank ones, so that a message can give a line's number."""
    pictures = args.picture or ([args.input] if args.input and is_picture_name(args.input) else [])
    if pictures and kind != "pictures":
        raise UserError(f"This model reads {kind}, not pictures. Give it text, with --text or --input.")
    given = [str(path.absolute()) for path in pictures] or args.text
    lines, filled = [], 0
    for line in given or read_segments(args.input, args.encoding, most_characters(kind)):
        lines.append(line)
        filled += bool(clean(line))
        if filled > MAX_SOURCES:
            raise UserError(
                f"A page holds at most {MAX_SOURCES} {NOUNS[kind].source}s. "
                "Choose a few, or use seq2lab diagnose."
            )
    return lines


def _sources(args: argparse.Namespace, translator: Translator) -> list[str]:
    kind, source = translator.model.spec.source.kind, translator.model.source
    items = source.normalise(_lines(args, kind))
    lengths = [source.cost(row) for row in source.read(items)]
    if kind == "pictures":
        check_output(args.html, "--html", [Path(item) for item in items if item])
    else:
        limit = MAX_DOCUMENT_TOKENS if kind == "documents" else MAX_TOKENS
        for number, length in enumerate(lengths, 1):
            if length > limit:
                raise UserError(f"Line {number} has {length:,} tokens, over {limit:,}. Shorten it.")
    if not any(lengths):
        raise UserError(f"{args.input or '--text'} is blank. Give a {NOUNS[kind].source} to explain.")
    translator.warn_of_several_sentences(items, notices := Notices())
    translator.note_what_is_unread(items, notices)
    notices.report()
    return [item for item, length in zip(items, lengths, strict=True) if length]


def _explain(args: argparse.Namespace, sizes: list[int] | None) -> Record:
    translator = Translator.load(args.run, args.device)
    spec, kind = translator.model.spec, translator.model.spec.source.kind
    scoring = ("length_penalty", "min_length", "no_repeat_ngram")
    options = choose_options({name: getattr(args, name) for name in scoring}, spec.search)
    if options.beam_size > MAX_BEAM_SIZE:
        log.warning(f"Warning: The model's own beam of {options.beam_size} is too wide for the page.")
    usual = [1] if kind == "documents" else [1, 3, 5]  # a summary's tree is large
    sizes = sizes or sorted({*usual, min(options.beam_size, MAX_BEAM_SIZE)})
    with weights_reused():
        progress = tqdm(_sources(args, translator), unit=" lines", delay=2, leave=False, disable=None)
        explained = [
            _for_the_page(explain_source(translator, item, sizes, options), kind) for item in progress
        ]
    parts = ", ".join(f"{part} {spec.network[part]['name']}" for part in ("encoder", "attention", "decoder"))
    task = task_in_words(kind, spec.source_lang, spec.target_lang)
    return {
        "about": f"{task} · {parts}" + " · trained on synthetic data" * spec.synthetic,
        **described(kind),
        "source_lang": base_language(spec.source_lang),
        "target_lang": base_language(spec.target_lang),
        "beam_sizes": sizes,
        "own_beam_size": options.beam_size,
        **{name: getattr(options, name) for name in scoring},
        "table": None,
        "sentences": explained,
    }


def _for_the_page(explained: Record, kind: SourceKind) -> Record:
    """It holds no path, and of a document only what the model has read."""
    item = explained["text"]
    if kind == "pictures":
        return explained | {
            "text": Path(item).name,
            "picture": picture_url(thumbnail(Path(item), PICTURE_SIZE)),
        }
    return explained | {"text": excerpt(item, 80)} if kind == "documents" else explained
