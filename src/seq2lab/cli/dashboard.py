"""Create a W&B workspace that compares a project's runs, and print its address.

It shows the score and loss by variant, scores by length, attention, samples, speed and settings.
Each call saves a new view, and changes no existing one.

examples:
  seq2lab dashboard --entity my-team --project seq2lab
  seq2lab dashboard --task captioning --metric cider --json
"""

import argparse
import json

import yaml

from seq2lab.config.files import CONF
from seq2lab.metrics.scorer import make_metric
from seq2lab.tracking.dashboard import create, describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", metavar="E", help="default: WANDB_ENTITY, else your default team")
    add("--project", metavar="P", help="default: WANDB_PROJECT, else seq2lab")
    tasks = sorted(path.stem for path in CONF.glob("task/*.yaml"))
    add("--task", choices=tasks, default="translation", help="the runs' task; default: translation")
    add("--metric", metavar="NAME", help="the runs' validation.select_by; default: the task's first metric")
    add("--json", action="store_true", help="print the workspace and create nothing; needs no account")


def run(args: argparse.Namespace) -> None:
    config = yaml.safe_load((CONF / "task" / f"{args.task}.yaml").read_bytes())
    task = config.get("task", config)  # a file that sets other sections too names its own
    shown = make_metric(args.metric or task["metrics"][0]), task["source"]
    print(json.dumps(describe(*shown), indent=2) if args.json else create(args.entity, args.project, *shown))
