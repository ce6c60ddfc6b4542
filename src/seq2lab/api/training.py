"""`seq2lab.train`: the command's training, in the caller's process, which it leaves as it was."""

import logging
import random
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import torch

from seq2lab.api.pairs import save_pairs
from seq2lab.api.run import Run
from seq2lab.config.command_line import CommandLine, read_command_line
from seq2lab.config.hydra_app import process_restored, run_hydra
from seq2lab.config.job import Job
from seq2lab.config.overrides import typed_values
from seq2lab.config.resuming import resumed_job
from seq2lab.config.schema import read_settings
from seq2lab.errors import UserError
from seq2lab.training import train as training
from seq2lab.training.distributed import launched_shape


def train(
    *overrides: str, pairs: Any = None, valid: Any = None, test: Any = None, quiet: bool = False
) -> Run:
    """Train one run. Each of the `overrides` is a setting as on the command line, such as "seed=2".

    `pairs` is the corpus: a list of (source, target), a DataFrame or a Hugging Face dataset. `valid` and
    `test` have the same forms, and are otherwise drawn from it. `quiet` shows only progress and warnings.
    An interrupt saves the run, says how to resume it, and raises KeyboardInterrupt.
    """
    for override in overrides:
        if not isinstance(override, str):
            raise UserError(
                f'An override is a string such as "seed=2", and not a {type(override).__name__}. '
                "Unpack a list of them with *, and give a corpus as pairs=..."
            )
    arguments = _with_pairs([*overrides], {"pairs": pairs, "valid": valid, "test": test})
    runs: list[Run] = []

    def train_job(job: Job) -> None:
        asked = read_settings(job.config).trainer
        if launched_shape(asked.devices, asked.num_nodes) != (1, 1):
            raise UserError("seq2lab.train uses one device. For several, use the command seq2lab train.")
        runs.append(Run(job.folder))
        training.train(replace(job if pairs is None else _found_from_here(job), from_python=True))

    with _shown(quiet), process_restored(), _generators_restored(), _interrupt_raised():
        line = read_command_line(arguments)
        _refuse_several_runs(line)
        if line.resume:
            train_job(resumed_job(line.resume, line))
        else:
            run_hydra(line, train_job)
    return runs[0]


def _with_pairs(overrides: list[str], sets: dict[str, Any]) -> list[str]:
    keys = {"pairs": "data.train", "valid": "data.valid", "test": "data.test"}
    given, typed = [name for name, pairs in sets.items() if pairs is not None], typed_values(overrides)
    for name in given:
        if keys[name] in typed or typed.get("data", "files") != "files":
            other = keys[name] if keys[name] in typed else "data"
            raise UserError(f"{name} and {other}={typed[other]} both choose the corpus. Give only one.")
    group = ["data=files"] if given and "data" not in typed else []
    return [*overrides, *group, *(f"{keys[name]}={save_pairs(sets[name], name)}" for name in given)]


def _found_from_here(job: Job) -> Job:
    """The pictures that `pairs` names lie in the working folder, and not beside the saved table."""
    data = job.config["data"]
    if job.config["task"]["source"] != "pictures" or data.get("images"):
        return job
    return replace(job, config=job.config | {"data": data | {"images": str(Path.cwd())}})


def _refuse_several_runs(line: CommandLine) -> None:
    if line.sweep:
        raise UserError(
            "seq2lab.train trains one run. Call it in a loop, and give the runs to seq2lab.compare. "
            f"Or run the sweep as a command: {line.command()}"
        )
    if flags := [flag for flag in line.flags if not flag.startswith("--config-dir")]:
        raise UserError(f"{flags[0]} is for the command seq2lab train. Leave it out.")


@contextmanager
def _generators_restored() -> Iterator[None]:
    """Training seeds the global ones. Lightning's isolate_rng would not restore them after an interrupt."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def _interrupt_raised() -> Iterator[None]:
    """A command would exit. In a program, the loop around the call should stop and the process live on."""
    try:
        yield
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _shown(quiet: bool) -> Iterator[None]:
    """seq2lab's messages and progress bars, for as long as it trains."""
    log, in_notebook = logging.getLogger("seq2lab"), "ipykernel" in sys.modules
    before = log.handlers, log.level, log.propagate
    with redirect_stderr(_Cell(sys.stdout)) if in_notebook else nullcontext():  # type: ignore[type-var]
        log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
        log.setLevel(logging.WARNING if quiet else logging.INFO)
        try:
            yield
        finally:
            log.handlers, level, log.propagate = before
            log.setLevel(level)


class _Cell:
    """A cell's output. It can redraw a line, as a progress bar needs, but does not call itself a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def isatty(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
