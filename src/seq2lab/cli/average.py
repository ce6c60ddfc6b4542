"""Average the weights of a run's last snapshots into a new model folder.

example:
  seq2lab average runs/my-run --output averaged --last 3
"""

import argparse
import logging
from pathlib import Path

from seq2lab.cli.starting import importing
from seq2lab.errors import UserError
from seq2lab.inference.folder import model_folder
from seq2lab.runs.outputs import refuse_own_file

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--last", type=int, metavar="N", help="so many snapshots; default: all that were kept")


def run(args: argparse.Namespace) -> None:
    refuse_own_file(args.output, "--output", [args.run])
    if args.output.exists() and (not args.output.is_dir() or any(args.output.iterdir())):
        raise UserError(
            f"{args.output} is in use, and is left as it is. Give --output a new or empty folder."
        )
    model_folder(args.run)
    with importing("torch"):
        from seq2lab.averaging import average, find_snapshots
        from seq2lab.inference.store import save_model

    snapshots = find_snapshots(args.run, args.last)
    save_model(average(args.run, snapshots), args.output)
    log.info("Wrote %s, the mean of: %s", args.output, ", ".join(path.stem for path in snapshots))
