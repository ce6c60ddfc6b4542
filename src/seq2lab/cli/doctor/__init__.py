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
from collections.abc import Callable, Iterator
from typing import Any

from seq2lab.cli.doctor.report import examine

log = logging.getLogger(__name__)

HEADINGS = ("device", "model", "precision", "fast paths", "result", "difference", "tokens/s", "sentences/s")
_NUMBERS = 5  # the first column that is aligned to the right
_CPU = "{name} ({instructions}), cores: {cores}, threads in use: {threads}, {memory_gib} GiB"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def run(args: argparse.Namespace) -> None:
    log.info("Checking this machine, for two minutes at most.")
    report = examine()
    print(json.dumps(report, indent=2) if args.json else as_text(report))


def as_text(report: dict[str, Any]) -> str:
    facts = [f"{name:<11}{text}" for name, text in _facts(report)]
    parts = facts, _table(report["checks"]), list(_advice(report["advice"]))
    return "\n\n".join("\n".join(lines) for lines in parts)


def _facts(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    versions = [f"{name} {version}" for name, version in report["versions"].items()]
    for start in range(0, len(versions), 5):
        yield "" if start else "Versions", ", ".join(versions[start : start + 5])
    yield "System", report["system"]
    if report["variables"]:
        yield "Variables", " ".join(f"{name}={value}" for name, value in report["variables"].items())
    parts: list[tuple[str, str, Callable[[Any], str]]] = [
        ("cpu", "CPU", _CPU.format_map),
        ("accelerators", "GPUs", _accelerators),
        ("compiler", "Compiler", _compiler),
        ("fonts", "Fonts", lambda fonts: ", ".join(fonts["found"])),
        ("wandb", "W&B", lambda user: f"{'' if user['logged_in'] else 'not '}logged in, mode {user['mode']}"),
    ]
    for key, name, describe in parts:
        text = f"unknown: {report[key]['error']}" if "error" in report[key] else describe(report[key])
        for number, line in enumerate(text.splitlines()):
            yield "" if number else name, line


def _accelerators(found: dict[str, Any]) -> str:
    lines, unseen = [], list(found["installed"])
    for each in found["devices"]:
        size = f", {each['memory_gib']} GiB, capability {each['capability']}" if "capability" in each else ""
        lines.append(f"{each['device']}: {each['name']}{size}{'' if each['usable'] else ' (not usable)'}")
        if each["name"] in unseen:
            unseen.remove(each["name"])
    lines += [f"{name} (torch does not see it)" for name in unseen]
    names = {"cuda": "CUDA", "cudnn": "cuDNN", "rocm": "ROCm"}
    build = ", ".join(f"{name} {found[key]}" for key, name in names.items() if found[key]) or "no CUDA"
    software = f"NVIDIA driver: {found['driver'] or 'none'}; torch's build: {build}"
    return "\n".join([*(lines or ["none"]), software])


def _compiler(compiler: dict[str, Any]) -> str:
    kernels = {True: "are built", False: "could not be built", None: "are not for this system"}
    return f"{compiler['name'] or 'none'}; the C kernels {kernels[compiler['kernels']]}"


def _table(checks: list[dict[str, Any]]) -> list[str]:
    rows = [HEADINGS, *map(_cells, checks)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row, note in zip(rows, ["", *(check["note"] for check in checks)], strict=True):
        cells = (f"{cell:{'<>'[n >= _NUMBERS]}{widths[n]}}" for n, cell in enumerate(row))
        lines.append(f"{'  '.join(cells)}  {note}".rstrip())
    return lines


def _cells(check: dict[str, Any]) -> tuple[str, ...]:
    differences = check["training_difference"], check["search_difference"]
    speeds = check["tokens_per_second"], check["sentences_per_second"]
    return (
        *(check["device"], check["model"], check["precision"]),
        check["fast_paths"] + ", graphs" * check["cuda_graphs"],
        check["status"],
        "" if None in differences else f"{max(differences):.0e}" if any(differences) else "0",
        *("" if speed is None else f"{speed:,}" for speed in speeds),
    )


def _advice(advice: dict[str, Any]) -> Iterator[str]:
    yield "Advice"
    variables = [f"{name}={value}" for name, value in advice["environment"].items()]
    for command, key in (("seq2lab train", "train"), ("seq2lab translate RUN", "search")):
        if variables or advice[key]:
            yield f"  {' '.join([*variables, command, *advice[key]])}"
    if not (variables or advice["train"] or advice["search"]):
        yield "  Keep the default settings."
    for note in advice["notes"]:
        yield "  " + note.replace("\n", "\n  ")
