"""`seq2lab.train`: the command's training, in the caller's process, which it leaves as it was."""

import logging
import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr
from dataclasses import replace
from typing import Any, TextIO

import numpy as np
import torch

from seq2lab.api.pairs import choice_of_data, pairs_saved
from seq2lab.api.run import Run
from seq2lab.config.command_line import CommandLine, read_command_line
from seq2lab.config.hydra_app import process_restored, run_hydra
from seq2lab.config.job import Job, resumed_job
from seq2lab.core.commands import in_python
from seq2lab.core.plugins import load_plugins
from seq2lab.core.progress import AboveBars
from seq2lab.errors import UserError
from seq2lab.training import train as training

_WHY_ALONE = "seq2lab.train uses one device. For several, use the command seq2lab train."
_training = threading.Lock()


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
    given = {"pairs": pairs, "valid": valid, "test": test}
    sets = {name: rows for name, rows in given.items() if rows is not None}
    runs: list[Run] = []

    def train_job(job: Job) -> None:
        with pairs_saved(job.config, sets) as config:
            runs.append(Run(job.folder))
            training.train(replace(job, config=config, why_alone=_WHY_ALONE))

    with _process_borrowed(), _shown(quiet), torch.inference_mode(False):
        load_plugins([])  # those of earlier calls may have been edited
        line = read_command_line([*overrides, *choice_of_data(overrides, sets)])
        _refuse_several_runs(line)
        with _as_a_call():
            if line.resume:
                train_job(resumed_job(line.resume, line))
            else:
                run_hydra(line, train_job)
    return runs[0]


def _refuse_several_runs(line: CommandLine) -> None:
    if line.sweep:
        raise UserError(
            "seq2lab.train trains one run. Call it in a loop, and give the runs to seq2lab.compare. "
            f"Or run the sweep as a command: {line.command()}"
        )
    if flags := [flag for flag in line.flags if not flag.startswith("--config-dir")]:
        raise UserError(f"{flags[0]} is for the command seq2lab train. Leave it out.")


@contextmanager
def _process_borrowed() -> Iterator[None]:
    """Hydra's state and the random generators belong to the whole process, so one run at a time has them."""
    if not _training.acquire(blocking=False):
        raise UserError("This process is training already. Train one run after the other, or run a sweep.")
    with ExitStack() as stack:
        stack.callback(_training.release)
        # Lightning's isolate_rng would not restore these after an interrupt.
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        with torch.random.fork_rng(devices=[]), process_restored():
            yield


@contextmanager
def _as_a_call() -> Iterator[None]:
    """Messages advise calls and not commands, and an interrupt is raised where a command would exit."""
    token = in_python.set(True)
    try:
        yield
    except SystemExit as stop:
        if stop.code == 128 + signal.SIGINT:
            raise KeyboardInterrupt from None
        raise
    finally:
        in_python.reset(token)


@contextmanager
def _shown(quiet: bool) -> Iterator[None]:
    """seq2lab's messages and progress bars, for as long as it trains."""
    log, in_notebook = logging.getLogger("seq2lab"), "ipykernel" in sys.modules
    before = log.handlers, log.level, log.propagate
    with redirect_stderr(_Cell(sys.stdout)) if in_notebook else nullcontext():  # type: ignore[type-var]
        log.handlers, log.propagate = [AboveBars(sys.stderr)], False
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
