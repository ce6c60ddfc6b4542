"""Say whether the search or the model is to blame for wrong outputs, and what would help.

Runs greedy search, beams of 2 to 64 and exact search, which takes minutes for 1,000 sentences.
It serves every task: --input is what seq2lab translate reads.
--json and --html hold the verdict on every line. To choose settings, diagnose a validation set.

example:
  seq2lab diagnose runs/my-run --input valid.de --reference valid.en --html diagnosis.html
"""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

from seq2lab.analysis.evaluation import count_seen
from seq2lab.cli import findings
from seq2lab.cli import options as shared
from seq2lab.cli.findings import Record
from seq2lab.data.pairs import Example
from seq2lab.metrics.caveats import PRETRAINING, SEEN, caveats
from seq2lab.report.sources import excerpt
from seq2lab.search.options import BUDGET_FOR_DOCUMENTS, BUDGET_WITH_PENALTY, Options

log = logging.getLogger(__name__)

EXAMPLES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    findings.add_arguments(parser, shared.RUNS)
    add("--reference", type=Path, nargs="+", action="extend", required=True, metavar="F", help="of each")
    add("--metric", metavar="NAME", help="such as chrf or accuracy; default: the model's own")
    add("--tokenize", metavar="T", help="BLEU's tokenizer, such as zh or char; default: the model's")
    add("--beam-size", type=int, metavar="K", help="the beam to diagnose; default: the model's own")
    budgets = f"{BUDGET_WITH_PENALTY} with a length penalty, {Options.budget} without"
    budgets += f", and {BUDGET_FOR_DOCUMENTS} for documents"
    add("--budget", type=int, metavar="N", help=f"exact search's prefixes a line; default: {budgets}")
    shared.add_constraint_arguments(parser)
    shared.add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    translator, rows = findings.read(args, files := [args.input, *args.reference])
    from seq2lab.analysis.diagnosis import diagnose  # with torch, so after the arguments are checked

    sources, references = [row[0] for row in rows], [row[1:] for row in rows]
    options = {"metric": args.metric, "bleu_tokenizer": args.tokenize, **shared.search_options(args)}
    diagnosis = diagnose(translator, sources, references, **options)
    judged = [Example(sources[each["line"] - 1], (each["reference"],)) for each in diagnosis["sentences"]]
    seen = {SEEN: count_seen(args.run, translator, judged), "sentences": len(judged)}
    diagnosis["advice"][:0] = caveats(seen, diagnosis["source_noun"])
    if translator.model.spec.pretrained:
        diagnosis["advice"].append(PRETRAINING.format(diagnosis["source_noun"]))
    for warning in diagnosis["warnings"]:
        log.warning("Warning: %s", warning)
    findings.show(args, files, "diagnosis", diagnosis, _report(diagnosis))


def _report(diagnosis: Record) -> Iterator[str]:
    sentences, plain = diagnosis["sentences"], diagnosis["without_length_penalty"]
    label, noun = diagnosis["metric"]["label"], diagnosis["source_noun"]
    scoring = f"length penalty {diagnosis['length_penalty']:g}"
    note = " (the model was trained on synthetic data)" if diagnosis["synthetic"] else ""
    yield f"Verdicts on {len(sentences):,} {noun}s, for beam {diagnosis['beam_size']} with {scoring}{note}"
    if given := [name for name in ("min_length", "no_repeat_ngram") if diagnosis[name]]:
        yield "Every search keeps to " + " and ".join(f"{name}={diagnosis[name]}" for name in given)
    for verdict, count in diagnosis["verdicts"].items():
        yield f"  {verdict:<14}{count:>7,}{count / len(sentences):>8.1%}"

    yield from _table(f"With {scoring}", label, diagnosis["searches"], diagnosis["proven"])
    if diagnosis["length_penalty"]:
        yield from _table("Without length penalty", label, plain["searches"], plain["proven"])
    if not diagnosis["min_length"]:
        found, proven = plain["empty_found"], plain["empty"]
        yield f"  The empty output is the best found for {found:.1%}, and proven so for {proven:.1%}."
    yield f"  {label}: {diagnosis['signature']}"

    lengths = f"{diagnosis['length_side'].capitalize()} {diagnosis['length_unit']}"
    yield from ("", f"{lengths:<18}{label:>11}{'length':>8}{noun + 's':>11}")
    for row in diagnosis["by_length"]:
        words = f"{row['shortest']} to {row['longest']}"
        yield f"  {words:<16}{row['score']:>11.2f}{row['length_ratio']:>8.3f}{row['sentences']:>11,}"

    differing = diagnosis["greedy_differs"]
    yield from ("", f"Greedy and beam differ on {len(differing):,} of {len(sentences):,} {noun}s.")
    for sentence in sentences:
        if sentence["line"] in differing[:EXAMPLES]:
            yield from _example(sentence)
    yield from ("", "Advice", *(f"  {advice}" for advice in (diagnosis["answer"], *diagnosis["advice"])))


def _table(title: str, label: str, searches: list[Record], proven: float) -> Iterator[str]:
    yield from ("", title, f"{'':<16}{label:>11}{'length':>8}{'search errors':>15}{'seconds':>9}")
    for row in searches:
        seconds = "" if row["seconds"] is None else f"{row['seconds']:>9.1f}"
        figures = f"{row['score']:>11.2f}{row['length_ratio']:>8.3f}{row['search_errors']:>15.1%}"
        yield f"  {row['name']:<14}{figures}{seconds}"
    caveat = "; among the rest there may be more search errors" if proven < 1 else ""
    yield f"  Exact search proved the best output for {proven:.1%}{caveat}."


def _example(sentence: Record) -> Iterator[str]:
    score, lost_at = sentence["reference_score"], sentence["reference_lost_at"]
    fate = "out of reach" if score is None else f"{score:.3f}"
    fate += f", left the beam at step {lost_at}" if lost_at else ""
    yield f"  Line {sentence['line']}, {sentence['verdict']}. {sentence['reason']}"
    yield f"    source     {excerpt(sentence['source']).expandtabs(2)}"
    yield f"    greedy     {sentence['greedy']}"
    yield f"    beam       {sentence['output']}  ({sentence['output_score']:.3f})"
    yield f"    reference  {sentence['reference']}  ({fate})"
