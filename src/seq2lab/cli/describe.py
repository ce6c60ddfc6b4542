"""Print what a reader needs to repeat a run: a command, the versions, the corpus's hash and every setting.

example:
  seq2lab describe runs/my-run
"""

import argparse
from pathlib import Path

from seq2lab.config.description import describe
from seq2lab.runs.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a finished run")


def run(args: argparse.Namespace) -> None:
    print(describe(RunFolder(args.run)))
