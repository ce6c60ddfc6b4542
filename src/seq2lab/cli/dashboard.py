"""Create a W&B workspace that compares a project's runs, and print its address.

It shows the score and loss by variant, scores by length, attention, samples, speed and settings.
Each call saves a new view, and changes no existing one.

examples:
  seq2lab dashboard --entity my-team --project seq2lab
  seq2lab dashboard --task captioning --metric cider --json
"""

import argparse
import json
import os
import sys
from functools import partial
from importlib.util import find_spec

import yaml

from seq2lab.config.files import CONF
from seq2lab.core.commands import command
from seq2lab.errors import UserError
from seq2lab.metrics.scorer import make_metric
from seq2lab.tracking.dashboard import save_view
from seq2lab.tracking.wandb_session import ENVIRONMENT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--entity", metavar="E", help="default: WANDB_ENTITY, else your default team")
    add("--project", metavar="P", help="default: WANDB_PROJECT, else seq2lab")
    tasks = sorted(path.stem for path in CONF.glob("task/*.yaml"))
    add("--task", choices=tasks, default="translation", help="the runs' task; default: translation")
    add("--metric", metavar="NAME", help="the runs' validation.select_by; default: the task's first metric")
    add("--json", action="store_true", help="print the workspace and create nothing; needs no account")


def run(args: argparse.Namespace) -> None:
    if not find_spec("wandb_workspaces"):
        install = command(sys.executable, "-m", "pip", "install", "wandb-workspaces")
        raise UserError(f"The dashboard needs one more package. Install it with: {install}")
    os.environ.update(ENVIRONMENT)
    from seq2lab.cli.dashboard_panels import workspace

    config = yaml.safe_load((CONF / "task" / f"{args.task}.yaml").read_bytes())
    task = config.get("task", config)  # a file that sets other sections too names its own
    view = partial(workspace, metric=make_metric(args.metric or task["metrics"][0]), kind=task["source"])
    if args.json:
        spec = view("", "")._to_model().spec  # the library has no public way to serialise without saving
        print(json.dumps(spec.model_dump(mode="json", by_alias=True, exclude_none=True), indent=2))
    else:
        print(save_view(args.entity, args.project, view))
