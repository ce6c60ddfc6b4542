"""Timing a command and its memory, and printing what was found. For Linux and macOS."""

import os
import platform
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from seq2lab import __version__

MEGABYTES = (1 if sys.platform == "darwin" else 1024) / 1e6  # for each unit of rusage's ru_maxrss
SAMPLE_SECONDS = 0.5


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float  # the peak resident memory of the command's own process
    helper_megabytes: float  # the sum of the sampled peaks of the processes that it started
    helper_cpu_seconds: float
    cpu_seconds: float


def run(
    command: Sequence[object], log: Path, threads: int, variables: Mapping[str, str], code: int = 0
) -> Usage:
    """Run `command` to its end, with its output in `log`. It must exit with `code`.

    A child's peak memory starts at that of its parent, so a script that calls this must not import torch.
    """
    words = [str(word) for word in command]
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as file:
        start = time.perf_counter()
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=_environment(threads, variables)
        )
        helpers = _Helpers(process.pid)
        helpers.start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    helpers.ended.set()
    helpers.join()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != code:
        ending = log.read_text(encoding="utf-8", errors="replace").splitlines()[-15:]
        sys.exit("\n".join([*ending, f"This failed, and its output is in {log}: {shlex.join(words)}"]))
    of_helpers = sum(helpers.peaks.values()), sum(helpers.cpu.values())
    return Usage(seconds, usage.ru_maxrss * MEGABYTES, *of_helpers, usage.ru_utime + usage.ru_stime)


def _environment(threads: int, variables: Mapping[str, str]) -> dict[str, str]:
    # Without a cache of bytecode, start-up would be the time to compile torch.
    unwanted = ("PYTHONDONTWRITEBYTECODE", "SEQ2LAB_PLAIN")
    inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
    return {**inherited, **thread_variables(threads), **variables}


def thread_variables(threads: int) -> dict[str, str]:
    return {"OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}


class _Helpers(threading.Thread):
    """Samples a process's descendants, which rusage does not add to its peak."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.process = psutil.Process(pid)
        self.ended = threading.Event()
        self.peaks: dict[int, float] = {}
        self.cpu: dict[int, float] = {}

    def run(self) -> None:
        while not self.ended.wait(SAMPLE_SECONDS):
            with suppress(psutil.NoSuchProcess):
                for child in self.process.children(recursive=True):
                    # The first sample is not counted: just after a fork, it would be the parent's memory.
                    if child.pid in self.cpu:
                        megabytes = child.memory_info().rss / 1e6
                        self.peaks[child.pid] = max(megabytes, self.peaks.get(child.pid, 0.0))
                    self.cpu[child.pid] = sum(child.cpu_times()[:2])


def machine() -> dict[str, str]:
    return {
        "processor": f"{_processor()}, {psutil.cpu_count()} logical cores",
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "load at the start": f"{os.getloadavg()[0]:.1f}",
        "Python": platform.python_version(),
        "seq2lab": __version__,  # it may be run from a checkout that is not installed
        **{name: version(name) for name in ("torch", "lightning")},
    }


def _processor() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], encoding="utf-8").strip()
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.machine()


def describe(facts: Mapping[str, object]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in facts.items()) + "\n"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
