"""The doctor's report: what this machine has, what works on it, how fast, and which settings to use.

This process never imports torch. Whatever could crash or hang runs in a child, so a report always comes.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from seq2lab.cli.doctor import machine
from seq2lab.cli.doctor.checks import DEFAULT_MODEL, Check, Checker, Measured, Trial
from seq2lab.cli.doctor.child import Child, Failure

SECONDS = 105.0  # after which nothing more is tried
WORTHWHILE = 1.2  # times as fast; timings this short are no more exact
SAFE_LOADING = (2, 10)  # the first torch without CVE-2026-24747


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
    report["advice"] = _advise(report, checks)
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


def _advise(report: dict[str, Any], checks: list[Check]) -> dict[str, Any]:
    """`environment`, `train` and `search` go on command lines, and `notes` are sentences."""
    notes = list(_notes(report, checks))
    working = [each.trial.device for each in checks if each.status == "ok"]
    seen = [each["device"] for each in report["accelerators"].get("devices", []) if each["device"] != "mps"]
    gpus = [name for name in seen if name in working]
    if gpus and gpus != seen:
        notes.append(f"Only {', '.join(gpus)} passed. Leave the others out of CUDA_VISIBLE_DEVICES.")

    # A GPU with CUDA is advised even if it loses here, because the trials' models are small.
    devices = gpus[:1] or ["cpu", "mps"]
    candidates = [check for check in checks if check.trial.device in devices]
    timed = [] if report["busy"] and not gpus else candidates
    best = _fastest(timed, lambda measured: measured.tokens_per_second) or Trial(devices[0])
    there = [check for check in candidates if check.trial.device == best.device]
    train, search = [], []
    faulty = {check.trial.device for check in checks if check.is_faulty}
    cuda_fails = "error" in report["accelerators"] or not faulty.isdisjoint(seen)
    if best.device == "mps" or (cuda_fails and not gpus):
        train, search = [f"trainer.accelerator={best.device}"], ["--device", best.device]
    if best.precision != "32-true":
        train.append(f"trainer.precision={best.precision}")
    if best.graphs:
        train.append("trainer.cuda_graphs=true")
    in_float32 = [check for check in there if check.trial.precision == "32-true"]
    if (_fastest(in_float32, lambda measured: measured.sentences_per_second) or Trial()).graphs:
        search.append("--cuda-graphs")
    environment = {"SEQ2LAB_PLAIN": plain} if (plain := _faulty_paths(there)) else {}
    return {"environment": environment, "train": train, "search": search, "notes": notes}


def _fastest(checks: list[Check], speed: Callable[[Measured], float]) -> Trial | None:
    """The checks begin with the defaults, and each change must be worthwhile.

    Graphs under which any model is faulty in float32 are out of the question.
    """
    if any(each.is_faulty and each.trial.graphs and each.trial.precision == "32-true" for each in checks):
        checks = [each for each in checks if not each.trial.graphs]
    best, to_beat = None, 0.0
    for trial, label, status, measured, *_ in checks:
        is_choice = (label, status, trial.model) == ("all", "ok", DEFAULT_MODEL)
        if is_choice and measured and speed(measured) > to_beat:
            best, to_beat = trial, WORTHWHILE * speed(measured)
    return best


def _faulty_paths(checks: list[Check]) -> str:
    """What SEQ2LAB_PLAIN should name."""
    eager = [check for check in checks if check.trial.precision == "32-true" and not check.trial.graphs]
    faulty = {check.label for check in eager if check.is_faulty}
    if not faulty or "none" in faulty:
        return ""
    if any(check.label == "all but kernels" and check.status == "ok" for check in eager):
        return "kernels"
    return ",".join(sorted(faulty - {"all", "all but kernels"})) or "all"


def _notes(report: dict[str, Any], checks: list[Check]) -> Iterator[str]:
    yield from report["accelerators"].get("problems", [])
    if "error" in report["accelerators"]:
        yield "Asking torch for the GPUs failed. See whether nvidia-smi works, or restart the machine."
    if any(check.is_faulty for check in checks):
        yield "Some checks did not pass. If their notes name no remedy, please report that with this output."
    if skipped := sum(check.status == "skipped" for check in checks):
        yield f"{skipped} checks were skipped, so nothing is known of them."
    if report["busy"]:
        yield "Other programs were using the processor, so the speeds mean little."
    if report["compiler"].get("kernels") is False:
        yield "The C kernels could not be built. With gcc and OpenMP installed, the CPU would be faster."
    if missing := report["fonts"].get("missing"):
        yield f"Pictures cannot show {', '.join(missing)}. If you need one, install its Noto Sans font."
    if report["wandb"].get("logged_in") is False and report["wandb"]["mode"] == "online":
        yield "Runs are logged offline. To see them on W&B as they train, run `wandb login`."
    torch = report["versions"].get("torch", "").split(".")[:2]
    if all(map(str.isdecimal, torch)) and tuple(map(int, torch)) < SAFE_LOADING:
        yield "Before torch 2.10, a crafted checkpoint may run code. Resume no stranger's run, or upgrade."
