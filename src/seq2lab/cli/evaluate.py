"""Score translations with sacreBLEU's BLEU and chrF: a model's, or those in a file.

examples:
  seq2lab evaluate runs/my-run --input test.de --reference test.en
  seq2lab evaluate --hypothesis output.zh --reference a.zh b.zh --target-lang zh
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from seq2lab.cli.translating import (
    RUNS_HELP,
    add_search_arguments,
    load_translator,
    search_options,
    translate_lines,
)
from seq2lab.data.lines import MAX_SENTENCE_CHARS, clean, read_parallel, too_long
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.metrics.corpus_scores import Metrics
from seq2lab.metrics.mismatches import warn_of_mismatches

NO_REFERENCE = "There is no reference for {lines}, which the scores leave out."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help=RUNS_HELP)
    parser.add_argument("--input", type=Path, metavar="F", help="sentences for RUN to translate")
    parser.add_argument("--hypothesis", type=Path, metavar="F", help="translations to score, in place of RUN")
    parser.add_argument("--reference", type=Path, nargs="+", action="extend", required=True, metavar="F")
    parser.add_argument("--target-lang", metavar="L", help="chooses BLEU's tokenizer; default: the model's")
    parser.add_argument("--tokenize", metavar="T", help="BLEU's tokenizer itself: 13a, none, zh, char, intl")
    parser.add_argument("--encoding", default="utf-8", metavar="E", help="of all the files")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_search_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if bool(args.runs) != bool(args.input) or bool(args.runs) == bool(args.hypothesis):
        raise UserError("Give either RUN and --input, or --hypothesis.")
    options = search_options(args)
    if args.hypothesis and (options or args.device):
        option = next(iter(options), "device").replace("_", "-")
        raise UserError(
            f"--{option} is for translating, and --hypothesis is translated already. Leave it out."
        )
    first = args.input or args.hypothesis
    rows = list(read_parallel([first, *args.reference], args.encoding, first="src" if args.input else "hyp"))
    if not rows:
        raise UserError(f"{first} is empty, so there is nothing to score.")
    lines, *references = map(list, zip(*rows, strict=True))
    scored = _with_a_reference(rows)

    translator = None
    if args.runs:
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_SENTENCE_CHARS:
                raise too_long(f"{first}, line {number}", MAX_SENTENCE_CHARS)
        translator = load_translator(args)
    spec = translator.model.spec if translator else None
    if spec and not (args.target_lang or args.tokenize):
        metrics = Metrics.of_model(spec.target_lang, spec.bleu_tokenizer)
    else:
        metrics = Metrics(args.target_lang, args.tokenize)
    for reference in references:
        metrics.check_references(reference)
    if translator:
        lines = [found[0].text for _, found in translate_lines(translator, lines, options, len(lines))]
    for path, reference in zip(args.reference, references, strict=True):
        warn_of_mismatches(lines, reference, str(path), metrics.tokenizer)
    lines, *references = ([side[index] for index in scored] for side in (lines, *references))

    synthetic = bool(spec and spec.synthetic)
    scores = metrics.score(lines, references)
    if args.json:
        print(json.dumps({**asdict(scores), "sentences": len(lines), "synthetic": synthetic}))
        return
    print(f"BLEU {scores.bleu:6.2f}  {scores.signature}")
    print(f"chrF {scores.chrf:6.2f}  {scores.chrf_signature}")
    note = "; the model was trained on synthetic data" if synthetic else ""
    print(f"{len(lines):,} sentences, {scores.length_ratio:.3f} times the length of the reference{note}")


def _with_a_reference(rows: list[tuple[str, ...]]) -> list[int]:
    indices, notices = [], Notices()
    for index, (line, *references) in enumerate(rows):
        if any(map(clean, references)):
            indices.append(index)
        elif clean(line):
            notices.add(NO_REFERENCE, index)
    if not indices:
        raise UserError("Every line of the references is blank, so there is nothing to score against.")
    notices.report()
    return indices
