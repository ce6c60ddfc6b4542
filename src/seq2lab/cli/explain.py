"""Write a page that shows how a model translates a few sentences: attention, runners-up and the beam's tree.

The page is one file, and needs no network or server.

examples:
  seq2lab explain runs/my-run --text "The red car is small." --html car.html --beam-size 1,3,5
  seq2lab explain --demo --html demo.html
"""

import argparse
import logging
import re
from pathlib import Path

from tqdm import tqdm

from seq2lab.accelerate import weights_reused
from seq2lab.analysis.demo import explain_demo
from seq2lab.analysis.explanation import Record, explain_sentence
from seq2lab.atomic import write_atomically
from seq2lab.cli.outputs import check_output
from seq2lab.data.languages import base_language, language_name
from seq2lab.data.lines import MAX_SENTENCE_CHARS, clean, printable, read_segments
from seq2lab.errors import UserError
from seq2lab.report.page import build_page
from seq2lab.search.options import LengthPenalty
from seq2lab.settings import check
from seq2lab.translator import Translator

log = logging.getLogger(__name__)

# Beyond these the page can no longer be read.
MAX_SENTENCES, MAX_TOKENS, MAX_BEAM_SIZE = 20, 200, 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", type=Path, metavar="RUN", help="a run folder or a model folder")
    add("--input", type=Path, metavar="F", help=f"a sentence a line, at most {MAX_SENTENCES}")
    add("--text", action="append", metavar="S", help="a sentence, in place of --input; may be repeated")
    add("--demo", action="store_true", help="a small table on which greedy fails, in place of RUN")
    add("--html", type=Path, required=True, metavar="F", help="the page to write")
    add("--beam-size", metavar="K,K", help=f"from 1 to {MAX_BEAM_SIZE}; default: 1,3,5, or 1,2,3 with --demo")
    add("--length-penalty", type=float, metavar="A", help="0 for none; default: the model's own")
    add("--encoding", default="utf-8", metavar="E", help="of the input")
    add("--device", metavar="D", help="cpu, cuda, cuda:1 or mps; default: CUDA if there is one")


def run(args: argparse.Namespace) -> None:
    sources = (args.input is not None) + (args.text is not None) + args.demo
    if sources != 1 or bool(args.run) == args.demo:
        raise UserError("Give RUN with either --input or --text, or give --demo without them.")
    check_output(args.html, "--html", [args.input] if args.input else [], [args.run] if args.run else [])
    if args.length_penalty is not None:
        check(args.length_penalty, LengthPenalty, "The length penalty")
    sizes = _beam_sizes(args.beam_size, default="1,2,3" if args.demo else "1,3,5")
    explanation = explain_demo(sizes, args.length_penalty or 0.0) if args.demo else _explain(args, sizes)
    write_atomically(args.html, build_page("explain", explanation))
    log.info("Wrote %s. Open it in a browser.", printable(str(args.html)))


def _beam_sizes(given: str | None, default: str) -> list[int]:
    fields = (default if given is None else given).replace(",", " ").split()
    sizes = {int(field) if re.fullmatch(r"\d{1,3}", field) else 0 for field in fields}
    if not sizes or min(sizes) < 1 or max(sizes) > MAX_BEAM_SIZE:
        raise UserError(
            f"--beam-size takes sizes from 1 to {MAX_BEAM_SIZE}, such as 1,3,5. "
            "seq2lab diagnose measures wider beams."
        )
    return sorted(sizes)


def _lines(args: argparse.Namespace) -> list[str]:
    """With the blank ones, so that a message can give a line's number."""
    lines, filled = [], 0
    for line in args.text or read_segments(args.input, args.encoding, MAX_SENTENCE_CHARS):
        lines.append(clean(line))
        filled += bool(lines[-1])
        if filled > MAX_SENTENCES:
            raise UserError(
                f"A page holds at most {MAX_SENTENCES} sentences. Choose a few, or use seq2lab diagnose."
            )
    return lines


def _explain(args: argparse.Namespace, sizes: list[int]) -> Record:
    lines = _lines(args)
    translator = Translator.load(args.run, args.device)
    texts = []
    for number, (line, tokens) in enumerate(zip(lines, translator.encode(lines), strict=True), 1):
        if len(tokens) > MAX_TOKENS:
            raise UserError(f"Line {number} has {len(tokens):,} tokens, over {MAX_TOKENS}. Shorten it.")
        if tokens:
            texts.append(line)
    if not texts:
        raise UserError(f"{args.input or '--text'} is blank. Give a sentence to explain.")
    translator.warn_of_several_sentences(lines)
    spec = translator.model.spec
    penalty = spec.search.length_penalty if args.length_penalty is None else args.length_penalty
    with weights_reused():
        progress = tqdm(texts, unit=" sentences", delay=2, leave=False, disable=None)
        sentences = [explain_sentence(translator, text, sizes, penalty) for text in progress]
    parts = [f"{part} {spec.network[part]['name']}" for part in ("encoder", "attention", "decoder")]
    languages = f"{language_name(spec.source_lang)} to {language_name(spec.target_lang)}"
    return {
        "about": f"{languages} · {', '.join(parts)}" + " · trained on synthetic data" * spec.synthetic,
        "source_lang": base_language(spec.source_lang),
        "target_lang": base_language(spec.target_lang),
        "beam_sizes": sizes,
        "length_penalty": penalty,
        "table": None,
        "sentences": sentences,
    }
