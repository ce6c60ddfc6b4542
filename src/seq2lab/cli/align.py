"""Turn a model's attention into word links, or score links against gold ones.

Prints a line for each sentence pair: i-j links source word i to target word j, counted from 0.
With --gold it prints precision, recall and the alignment error rate (AER) instead.

examples:
  seq2lab align runs/my-run --input test.en --reference test.fr > test.links
  seq2lab align runs/my-run --input test.en --reference test.fr --gold test.gold
  seq2lab align --links test.links --gold test.gold --gold-base 1
"""

import argparse
import json
import logging
from pathlib import Path

from seq2lab.analysis.alignment import align, score_links
from seq2lab.cli import options as shared
from seq2lab.data.kinds import MAX_DOCUMENT_CHARS
from seq2lab.data.languages import is_unsegmented
from seq2lab.data.lines import read_parallel
from seq2lab.data.links import format_links, parse_links, read_side, split_words
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator

log = logging.getLogger(__name__)

_TEXTS = ("input", "reference")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", **shared.RUN)
    add("--input", type=Path, metavar="F", help="source sentences")
    add("--reference", type=Path, metavar="F", help="their translations")
    add("--gold", type=Path, metavar="F", help="the right links: i-j is sure, ipj or i?j possible")
    add("--links", type=Path, metavar="F", help="links to score, in place of RUN")
    for name in ("gold", "links"):
        hint = f"the first word's number in --{name}; needed where the file does not show it"
        add(f"--{name}-base", type=int, choices=(0, 1), help=hint)
    add("--spaces-only", action="store_true", help="never count the characters of Chinese or Thai as words")
    add("--encoding", **shared.ENCODING)
    add("--device", **shared.DEVICE)
    add("--json", action="store_true", help="the figures as JSON; without --gold, the words and links")


def run(args: argparse.Namespace) -> None:
    _check_arguments(args)
    translator = _load(args) if args.run else None
    files = _read_files(args, translator.task.max_source_chars if translator else MAX_DOCUMENT_CHARS)
    texts = [name for name in _TEXTS if name in files]
    unspaced = [name for name in texts if not args.spaces_only and is_unsegmented(files[name])]
    for name in unspaced:
        log.info("%s has no spaces between words, so its characters count as words.", getattr(args, name))
    words = [[split_words(line, name in unspaced) for line in files[name]] for name in texts]
    sizes = [(len(source), len(target)) for source, target in zip(*words, strict=True)] or None
    parsed = {
        name: parse_links(files[name], name=str(path), base=base, option=f"--{name}-base", sizes=sizes)
        for name, path, base in (("gold", args.gold, args.gold_base), ("links", args.links, args.links_base))
        if path
    }
    if translator:
        translator.warn_of_several_sentences(files["input"])
        model, most = translator.model, translator.model.spec.source.max_tokens
        sources = [read_side(s, model.source_tokenizer, "input" in unspaced, most) for s in files["input"]]
        targets = [read_side(t, model.target_tokenizer, "reference" in unspaced) for t in files["reference"]]
        if most:
            log.info(f"The model reads the first {most:,} tokens of a document. Later words get no links.")
        found, synthetic = align(translator, list(zip(sources, targets, strict=True))), model.spec.synthetic
    else:
        found, synthetic = [sorted(links.possible) for links in parsed["links"]], False

    scores = score_links(found, parsed["gold"]) if args.gold else None
    if not scores:
        for source, target, links in zip(*words, found, strict=True):
            record = {"source": source, "target": target, "links": links}
            print(json.dumps(record, ensure_ascii=False) if args.json else format_links(links))
    elif args.json:
        print(json.dumps({**scores._asdict(), "sentences": len(found), "synthetic": synthetic}))
    else:
        print(f"AER       {scores.aer:.4f}\nPrecision {scores.precision:.4f}\nRecall    {scores.recall:.4f}")
        note = "; the model was trained on synthetic data" if synthetic else ""
        print(f"{len(found):,} sentence pairs{note}")


def _check_arguments(args: argparse.Namespace) -> None:
    complete = args.input and not args.links if args.run else args.links and args.gold
    if not complete or bool(args.input) != bool(args.reference):
        raise UserError(
            "Give RUN, --input and --reference. Or give --links and --gold, with both texts or neither."
        )
    for name in ("gold", "links"):
        if getattr(args, f"{name}_base") is not None and not getattr(args, name):
            raise UserError(f"--{name}-base describes --{name}, which is not given. Remove it.")


def _load(args: argparse.Namespace) -> Translator:
    translator = shared.load_translator(args)
    if (task := translator.task).has_symbols or not task.reads_text:
        other = "explain" if task.has_symbols else "caption --maps"
        remedy = f"seq2lab {other} shows where it looks at each step."
        raise UserError(f"align links words, and this model reads {task.kind}. {remedy}")
    return translator


def _read_files(args: argparse.Namespace, limit: int) -> dict[str, list[str]]:
    """The lines of each file that is given, by the name of its option."""
    paths = {name: path for name in (*_TEXTS, "gold", "links") if (path := getattr(args, name))}
    rows = list(read_parallel(list(paths.values()), args.encoding, limit, tags=False))
    return {name: [row[column] for row in rows] for column, name in enumerate(paths)}
