"""Say what this machine has, check that each device computes correctly, and advise settings.

It trains and searches a little on each device, in each precision and with each fast path, compares the
results with those of the plain code in float32, and times them. That takes under two minutes and no network.
The report holds no key, name or path, so it can be attached to a bug.

examples:
  seq2lab doctor
  seq2lab doctor --json > doctor.json
"""

import argparse
import json
import logging

from seq2lab.cli.doctor.report import examine
from seq2lab.cli.doctor.text import as_text

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    log.info("Checking this machine, for two minutes at most.")
    report = examine()
    print(json.dumps(report, indent=2) if args.json else as_text(report))
