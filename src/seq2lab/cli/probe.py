"""Say whether a model's attention explains its outputs.

Erases each source token, replaces the weights, compares them with gradients, and switches off heads.
It serves every task: --input is what seq2lab translate reads, and 200 lines are plenty.

example:
  seq2lab probe runs/my-run --input valid.de --html probe.html
"""

import argparse

from seq2lab.cli import findings
from seq2lab.cli import options as shared
from seq2lab.cli.align import add_map_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    findings.add_arguments(parser, shared.RUN)
    add_map_arguments(parser)
    shared.add_loading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    translator, rows = findings.read(args, [args.input])
    from seq2lab.analysis.probing import probe  # with torch, so after the arguments are checked

    record = probe(translator, [row[0] for row in rows], layer=args.layer, head=args.head, shift=args.shift)
    count = f"{len(record['sentences']):,} {record['source_noun']}s"
    report = [f"The attention ({record['map_label']}) on {count}, with 95% intervals"]
    for figure in record["figures"].values():
        form = ".1%" if figure["unit"] == "share" else ".3f"
        value, low, high = (format(figure[key], form) for key in ("value", "low", "high"))
        report.append(f"  {figure['label']:<66}{value:>7}  ({low} to {high})")
    report += ["", *record["notes"], "", f"Verdict: {record['verdict']}. {record['answer']}"]
    findings.show(args, [args.input], "probe", record, report)
