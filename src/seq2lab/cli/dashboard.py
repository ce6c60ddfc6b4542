"""Create a W&B workspace that compares a project's runs, and print its address.

It shows BLEU and loss by variant, BLEU by source length, attention maps, samples, speed and settings.
Each call saves a new view, and changes no existing one.

examples:
  seq2lab dashboard --entity my-team --project seq2lab
  seq2lab dashboard --json
"""

import argparse
import json

from seq2lab.tracking.dashboard import create, describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", metavar="E", help="default: WANDB_ENTITY, else your default team")
    add("--project", metavar="P", help="default: WANDB_PROJECT, else seq2lab")
    add("--json", action="store_true", help="print the workspace and create nothing; needs no account")


def run(args: argparse.Namespace) -> None:
    print(json.dumps(describe(), indent=2) if args.json else create(args.entity, args.project))
