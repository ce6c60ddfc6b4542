"""Score outputs: a model's, or those in a file.

examples:
  seq2lab evaluate runs/my-run --input test.de --reference test.en
  seq2lab evaluate --hypothesis output.zh --reference a.zh b.zh --target-lang zh
  seq2lab evaluate --hypothesis output.txt --reference right.txt --metrics accuracy,error_rate
  seq2lab evaluate --hypothesis output.txt --reference summaries.txt --metrics rouge1,rouge2,rougeL
  seq2lab evaluate --hypothesis output.txt --reference captions-*.txt --metrics bleu,cider
"""

import argparse
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from seq2lab.analysis.wording import NOUNS
from seq2lab.cli.translating import (
    RUNS_HELP,
    add_search_arguments,
    load_translator,
    search_options,
    translate_lines,
)
from seq2lab.data.kinds import most_characters
from seq2lab.data.lines import MAX_LINE_CHARS, clean, read_parallel, too_long
from seq2lab.data.notices import Notices
from seq2lab.data.pairs import Example, examples
from seq2lab.errors import UserError
from seq2lab.metrics.bleu import named_tokenizer
from seq2lab.metrics.extracts import extract_figures, extract_lines
from seq2lab.metrics.mismatches import warn_of_mismatches
from seq2lab.metrics.rouge import ROUGE_METRICS
from seq2lab.metrics.scorer import DEFAULT_METRICS, Scorer

if TYPE_CHECKING:
    from seq2lab.store import Spec

log = logging.getLogger(__name__)

NO_REFERENCE = "There is no reference for {lines}, which the scores leave out."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN", help=RUNS_HELP)
    parser.add_argument("--input", type=Path, metavar="F", help="the sources, for RUN or of --hypothesis")
    parser.add_argument("--hypothesis", type=Path, metavar="F", help="outputs to score, in place of RUN")
    parser.add_argument("--reference", type=Path, nargs="+", action="extend", required=True, metavar="F")
    parser.add_argument("--metrics", metavar="A,B", help="default: the model's own, or bleu,chrf")
    parser.add_argument(
        "--group-references",
        action=argparse.BooleanOptionalAction,
        help="score lines with the same --input as one, against all their references; default: as RUN did",
    )
    parser.add_argument(
        "--target-lang", metavar="L", help="for BLEU's tokenizer and ROUGE's stemming; default: the model's"
    )
    parser.add_argument(
        "--tokenize", metavar="T", help="BLEU's tokenizer itself: 13a, none, zh, char, intl, caption"
    )
    parser.add_argument("--encoding", default="utf-8", metavar="E", help="of all the files")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    add_search_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if bool(args.runs) == bool(args.hypothesis) or (args.runs and not args.input):
        raise UserError("Give either RUN and --input, or --hypothesis.")
    asked = () if args.metrics is None else tuple(name.strip() for name in args.metrics.split(","))
    if args.group_references and not args.input:
        raise UserError("--group-references needs the sources. Give them with --input.")
    if args.hypothesis and args.input and not (args.group_references or ROUGE_METRICS.intersection(asked)):
        raise UserError("With --hypothesis, --input is for --group-references or a ROUGE. Leave it out.")
    options = search_options(args)
    if args.hypothesis and (options or args.device or args.cuda_graphs):
        option = "--" + next(iter(options), "device" if args.device else "cuda_graphs").replace("_", "-")
        raise UserError(f"{option} is for translating, and --hypothesis is translated already. Leave it out.")
    translator = load_translator(args) if args.runs else None
    spec = translator.model.spec if translator else None
    lines, rows = _read(args, most_characters(spec.source.kind if spec else "documents"))
    names = asked or (spec.metrics if spec else DEFAULT_METRICS)
    if args.tokenize and "bleu" not in names:
        raise UserError("--tokenize is for BLEU. Add bleu to --metrics, or leave it out.")
    language = args.target_lang or (spec.target_lang if spec else None)
    tokenizer = _bleu_tokenizer(args, spec, names)
    grouped = bool(spec and spec.group_references) if args.group_references is None else args.group_references
    scorer = Scorer(names, _with_a_reference(rows, grouped), language, tokenizer)
    scorer.refuse_unsuitable("--metrics chrf" if "cider" in names else "--metrics accuracy,error_rate")

    if translator:
        lines = [found[0].text for _, found in translate_lines(translator, lines, options, len(lines))]
    if not all(metric.ignores_form for metric in scorer.metrics.values()):
        for column, path in enumerate(args.reference, 1):
            warn_of_mismatches(lines, [row[column] for row in rows], str(path), tokenizer)
    scores, count, synthetic = scorer.scores(lines), len(scorer.examples), bool(spec and spec.synthetic)
    if args.input:
        scores |= extract_figures(scorer, lines)
    if args.json:
        print(json.dumps({**scores, "sentences": count, "synthetic": synthetic}))
        return
    width = max(len(metric.label) for metric in scorer.metrics.values())
    for name, metric in scorer.metrics.items():
        print(f"{metric.label:<{width}} {scores[name]:6.2f}  {metric.signature}")
    ratio = f", {scores['length_ratio']:.3f} times the length of the reference" if "bleu" in names else ""
    counted = (
        "summaries"
        if ROUGE_METRICS.issuperset(names)
        else f"{NOUNS[spec.source.kind if spec else 'sentences'].source}s"
    )
    print(f"{count:,} {counted}{ratio}" + "; the model was trained on synthetic data" * synthetic)
    for line in extract_lines(scorer, scores):
        print(line)


def _bleu_tokenizer(args: argparse.Namespace, spec: "Spec | None", names: tuple[str, ...]) -> str | None:
    """None where it follows from the language. That of captions serves every language."""
    if args.tokenize:
        return args.tokenize
    if spec.bleu_tokenizer == "caption" if spec else "cider" in names:
        return "caption"
    return named_tokenizer(spec.target_lang, spec.bleu_tokenizer) if spec and not args.target_lang else None


def _read(args: argparse.Namespace, source_limit: int) -> tuple[list[str], list[tuple[str, ...]]]:
    """The lines to translate or to score, and for each a row of its source, if known, and its references."""
    first = args.input or args.hypothesis
    last = [args.hypothesis] if args.input and args.hypothesis else []
    role = "src" if args.input else "hyp"
    limit = max(MAX_LINE_CHARS, source_limit if args.input else 0)
    rows = list(read_parallel([first, *args.reference, *last], args.encoding, limit, role))
    if not rows:
        raise UserError(f"{first} is empty, so there is nothing to score.")
    if last:
        return [row[-1] for row in rows], [row[:-1] for row in rows]
    for number, row in enumerate(rows, 1):
        if args.runs and len(row[0]) > source_limit:
            raise too_long(f"{first}, line {number}", source_limit)
    return [row[0] for row in rows], rows


def _with_a_reference(rows: list[tuple[str, ...]], grouped: bool) -> dict[int, Example]:
    found, kept, notices = examples(rows, grouped), {}, Notices()
    if len(found) < len(rows):
        log.info(
            "%s lines repeat a source, and count as its further references. --no-group-references scores "
            "line by line.",
            f"{len(rows) - len(found):,}",
        )
    for index, example in found.items():
        if clean(example.references[0]):
            kept[index] = example
        elif clean(example.source):
            notices.add(NO_REFERENCE, index)
    if not kept:
        raise UserError("Every line of the references is blank, so there is nothing to score against.")
    notices.report()
    return kept
