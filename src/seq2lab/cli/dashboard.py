"""Create a W&B workspace that compares a project's runs, and print its address.

It shows the score and loss by variant, scores by source length, attention, samples, speed and settings.
Each call saves a new view, and changes no existing one.

examples:
  seq2lab dashboard --entity my-team --project seq2lab
  seq2lab dashboard --json
"""

import argparse
import json

from seq2lab.metrics.scorer import make_metric
from seq2lab.tracking.dashboard import create, describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", metavar="E", help="default: WANDB_ENTITY, else your default team")
    add("--project", metavar="P", help="default: WANDB_PROJECT, else seq2lab")
    add("--metric", default="bleu", metavar="NAME", help="the runs' validation.select_by; default: bleu")
    add("--json", action="store_true", help="print the workspace and create nothing; needs no account")


def run(args: argparse.Namespace) -> None:
    metric = make_metric(args.metric)
    print(json.dumps(describe(metric), indent=2) if args.json else create(args.entity, args.project, metric))
