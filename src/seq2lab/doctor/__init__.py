"""`seq2lab doctor`: what this machine has, what works on it, how fast, and which settings to use.

This process never imports torch. Whatever could crash or hang runs in a child, so a report always comes.
"""

import tempfile
import time
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from seq2lab.doctor import machine
from seq2lab.doctor.advice import advise
from seq2lab.doctor.checks import Check, Checker
from seq2lab.doctor.child import Child, Failure

SECONDS = 105.0  # after which nothing more is tried


def examine() -> dict[str, Any]:
    """The report, as `--json` prints it."""
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Child(deadline=began + SECONDS) as child,
    ):
        report: dict[str, Any] = machine.software() | {"busy": machine.is_busy()}
        for part in (machine.cpu, machine.accelerators, machine.compiler, machine.fonts, machine.wandb):
            try:
                report[part.__name__] = child.call(part)
            except Failure as failure:
                report[part.__name__] = {"error": str(failure)}
                if part is machine.accelerators:  # the CPU's checks must not meet the same fault
                    child.restart(CUDA_VISIBLE_DEVICES="")
        checks = _all_checks(Checker(Path(folder)), child, report)
    report["checks"] = [check.as_dict() for check in checks]
    report["advice"] = advise(report, checks)
    return report | {"seconds": round(time.monotonic() - began)}


def _all_checks(checker: Checker, child: Child, report: dict[str, Any]) -> list[Check]:
    """The references come first and the GPUs next, so that it is the CPU's checks that may lack time."""

    def on_its_own(device: dict[str, Any]) -> list[Check]:
        with Child(child.deadline, gpu=device.get("number")) as own:
            return checker.on_device(own, device["device"], device["precisions"])

    checks = checker.references(child)
    usable = [each for each in report["accelerators"].get("devices", []) if each["usable"]]
    with ThreadPool(len(usable) or 1) as pool:
        on_gpus = [check for found in pool.map(on_its_own, usable) for check in found]
    return [*checks, *checker.on_device(child, "cpu", report["cpu"].get("precisions", [])), *on_gpus]
