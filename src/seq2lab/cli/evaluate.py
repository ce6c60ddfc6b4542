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
from contextlib import suppress
from pathlib import Path
from typing import get_args

from seq2lab.analysis.evaluation import count_limited, count_seen, model_scorer
from seq2lab.analysis.mix_ups import mix_ups, warn_of_mismatches
from seq2lab.cli import options as shared
from seq2lab.cli.lines import translate_lines
from seq2lab.core.hub import is_hub_name
from seq2lab.core.progress import Progress
from seq2lab.data.kinds import MAX_DOCUMENT_CHARS, TRANSLATION
from seq2lab.data.lines import MAX_LINE_CHARS, clean, read_parallel, too_long
from seq2lab.data.notices import Notices
from seq2lab.data.pairs import examples
from seq2lab.errors import UserError
from seq2lab.metrics.base import stored_name
from seq2lab.metrics.caveats import PRETRAINING, SEEN, caveats
from seq2lab.metrics.extracts import extract_figures, extract_lines
from seq2lab.metrics.rouge import ROUGE_METRICS
from seq2lab.metrics.scorer import DEFAULT_METRICS, Scorer, reads_sources
from seq2lab.metrics.strings import Unit

log = logging.getLogger(__name__)

NO_REFERENCE = "There is no reference for {lines}, which the scores leave out."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="*", **shared.RUNS)
    add("--input", type=Path, metavar="F", help="the sources, for RUN or of --hypothesis")
    add("--hypothesis", type=Path, metavar="F", help="outputs to score, in place of RUN")
    several = "one file, or several of alternatives"
    add("--reference", type=Path, nargs="+", action="extend", required=True, metavar="F", help=several)
    add("--metrics", metavar="A,B", help="default: the model's own, or bleu,chrf")
    grouping = "score lines with the same --input as one, against all their references; default: as RUN did"
    add("--group-references", action=argparse.BooleanOptionalAction, help=grouping)
    add("--tokenize", metavar="T", help="BLEU's tokenizer itself: 13a, none, zh, char, intl, caption")
    unit = "what error_rate counts; default: the model's, or characters unless the references are phonemes"
    add("--unit", choices=get_args(Unit), help=unit)
    add("--encoding", **shared.ENCODING)
    add("--json", action="store_true", help="print the figures as JSON")
    shared.add_search_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if bool(args.run) == bool(args.hypothesis) or (args.run and not args.input):
        raise UserError("Give either RUN and --input, or --hypothesis.")
    asked = [] if args.metrics is None else [stored_name(name.strip()) for name in args.metrics.split(",")]
    needing = [f"The metric {name}" for name in asked if reads_sources(name)]
    needing += ["--group-references"] * bool(args.group_references)
    if needing and not args.input:
        raise UserError(f"{needing[0]} needs the sources. Give them with --input.")
    if args.hypothesis and args.input and not (needing or ROUGE_METRICS.intersection(asked)):
        raise UserError(
            "With --hypothesis, --input is for --group-references or a ROUGE, or for a metric that reads the "
            "sources. Leave it out."
        )
    options = shared.search_options(args)
    language = args.target_lang
    if language and not (args.source_lang or any(_must_be_told(each, language) for each in args.run)):
        args.target_lang = None  # it is only for the metrics
    if args.hypothesis:
        shared.refuse_model_options(args, "--hypothesis", options)
    translator = shared.load_translator(args) if args.run else None
    spec = translator.model.spec if translator else None
    source_limit = spec.source.task.max_source_chars if spec else MAX_DOCUMENT_CHARS
    lines, rows = _read(args, source_limit, tags=spec.source.tags if spec else True)
    names = asked or (spec.metrics if spec else DEFAULT_METRICS)
    if args.tokenize and "bleu" not in names:
        raise UserError("--tokenize is for BLEU. Add bleu to --metrics, or leave it out.")
    if args.unit and "error_rate" not in names:
        raise UserError("--unit is for the error rate. Add error_rate to --metrics, or leave it out.")
    grouped, tokenizer, unit = args.group_references, args.tokenize, args.unit
    if spec:
        scorer = model_scorer(
            spec, rows, names, grouped=grouped, language=language, tokenizer=tokenizer, unit=unit
        )
    else:
        tokenizer = tokenizer or ("caption" if "cider" in names else None)
        scorer = Scorer(names, examples(rows, bool(grouped)), language, tokenizer, unit)
    _say_what_counts(scorer, rows)
    scorer.refuse_unsuitable("--metrics chrf" if "cider" in names else "--metrics accuracy,error_rate")

    counts = {}
    if translator:
        found = [best for _, (best, *_) in translate_lines(translator, lines, options, len(lines))]
        lines = [each.text for each in found]
        counts = count_limited(translator, scorer, found, **options)
        counts[SEEN] = count_seen(args.run, translator, scorer.examples.values())
    if not all(metric.ignores_form for metric in scorer.metrics.values()):
        for column, path in enumerate(args.reference, 1):
            warn_of_mismatches(lines, [row[column] for row in rows], str(path), scorer.tokenizer)
    for warning in mix_ups(scorer, lines, translator):
        log.warning("Warning: %s", warning)
    with Progress("Scoring"):
        scores, synthetic = scorer.scores(lines) | counts, bool(spec and spec.synthetic)
    if is_pretrained := bool(spec and spec.pretrained):
        scores["pretraining_is_unknown"] = True
    if args.input:
        scores |= extract_figures(scorer, lines)
    if args.json:
        print(json.dumps(scores | {"synthetic": synthetic}))
        return
    width = max(len(metric.label) for metric in scorer.metrics.values())
    for name, metric in scorer.metrics.items():
        print(f"{metric.label:<{width}} {scores[name]:6.2f}  {metric.signature}")
    ratio = f", {scores['length_ratio']:.3f} times the length of the reference" if "bleu" in names else ""
    noun = (spec.source.task if spec else TRANSLATION).source_noun
    counted = f"{scores['sentences']:,} {'summaries' if ROUGE_METRICS.issuperset(names) else f'{noun}s'}"
    print(counted + ratio + "; the model was trained on synthetic data" * synthetic)
    for line in (*caveats(scores, noun, "--max-length"), *extract_lines(scorer, scores)):
        print(line)
    if is_pretrained:
        print(PRETRAINING.format(noun))


def _read(args: argparse.Namespace, source_limit: int, tags: bool) -> tuple[list[str], list[tuple[str, ...]]]:
    """The lines to translate or to score, and for each a row of its source, if known, and its references."""
    given = {role: path for role, path in (("src", args.input), ("hyp", args.hypothesis)) if path}
    first, limit = args.input or args.hypothesis, max(MAX_LINE_CHARS, source_limit if args.input else 0)
    rows = list(read_parallel([*given.values(), *args.reference], args.encoding, limit, *given, tags=tags))
    if not rows:
        raise UserError(f"{first} is empty, so there is nothing to score.")
    if len(given) == 2:
        return [row[1] for row in rows], [(row[0], *row[2:]) for row in rows]
    for number, row in enumerate(rows, 1):
        if args.run and len(row[0]) > source_limit:
            raise too_long(f"{first}, line {number}", source_limit)
    return [row[0] for row in rows], rows


def _say_what_counts(scorer: Scorer, rows: list[tuple[str, ...]]) -> None:
    if repeats := len(rows) - len(scorer.examples) - len(scorer.left_out):
        log.info(
            "%s lines repeat a source, and count as its further references. --no-group-references scores "
            "line by line.",
            f"{repeats:,}",
        )
    notices = Notices()
    for row in scorer.left_out:
        if clean(rows[row][0]):
            notices.add(NO_REFERENCE, row)
    notices.report()


def _must_be_told(run: Path, language: str) -> bool:
    """Whether --target-lang chooses what this model writes."""
    from seq2lab.inference.store import model_folder, read_spec  # --hypothesis need not wait for torch

    with suppress(UserError, ValueError):  # loading it will say what is wrong
        spec = read_spec(model_folder(run.expanduser()))
        return bool(spec.pretrained) and spec.source.task.translates and spec.target_lang != language
    return is_hub_name(run)
