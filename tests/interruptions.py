"""Stopping runs at chosen moments, and comparing what they leave with an unbroken run."""

import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from seq2lab.cli.main import main
from seq2lab.training.callbacks.intervals import SeedEachBatch
from tiny import TINY_RUN, result

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

STORED = Path(__file__).parent / "stored"
# 40 synthetic training pairs of a few tokens each, which keep the many starts of these tests short.
COUNTING = [
    "data=files",
    f"data.train={STORED / 'counting.tsv'}",
    "data.source_lang=en",
    "data.target_lang=fr",
]
COUNTING += ["data.held_out_size=3", "tokenizer=word"]

# All that makes resuming hard: dropout, sampling, accumulation, several epochs, rows between checkpoints.
AWKWARD = [
    "trainer.max_steps=12",
    "trainer.batch_size=4",
    "trainer.accumulate_grad_batches=2",
    "trainer.val_check_interval=4",
    "trainer.log_every_n_steps=3",
    "loss.scheduled_sampling=0.5",
    "validation.snapshots=2",
    "search.beam_size=1",
    "optimizer.lr=0.02",
]


class Crash(BaseException):
    """Stands for kill -9: nothing is saved on the way out."""


def arguments(*overrides):
    """The command line of a tiny run. Later overrides win."""
    chosen = {override.partition("=")[0]: override for override in [*COUNTING, *TINY_RUN, *overrides]}
    if "init_from" in chosen:
        del chosen["tokenizer"]
    return ["train", *chosen.values()]


def train(folder, *overrides):
    main(arguments(*overrides, f"hydra.run.dir={folder}"))
    return folder


def resume(folder, *overrides):
    main(["train", f"resume={folder}", *overrides])
    return folder


def refusal(action, *given):
    with pytest.raises(SystemExit) as stop:
        action(*given)
    assert str(stop.value.code).startswith("Error: ")
    return stop.value.code


@contextmanager
def at_step(step, action):
    """Call `action` once, when `step` steps have finished and the next begins."""
    original, pending = SeedEachBatch.on_train_batch_start, [action]

    def hook(self, trainer, *rest):
        original(self, trainer, *rest)
        if trainer.global_step == step and pending:
            pending.pop()()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SeedEachBatch, "on_train_batch_start", hook)
        yield
    assert not pending


@contextmanager
def signalled(step, number=signal.SIGTERM):
    """The run in this block hears a signal during step number `step`, and must exit as a shell expects."""
    with at_step(step - 1, lambda: signal.raise_signal(number)), pytest.raises(SystemExit) as stop:
        yield
    assert stop.value.code == 128 + number


@contextmanager
def crashed(step):
    def crash():
        raise Crash

    with at_step(step - 1, crash), pytest.raises(Crash):
        yield


@contextmanager
def started(command, launcher=(), **variables):
    """seq2lab in a process of its own, which does not outlive the block."""
    with subprocess.Popen(
        [sys.executable, *launcher, "-m", "seq2lab", *command],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def output(process):
    """Ends only when the workers, which share the pipe, have gone too."""
    return process.communicate(timeout=300)[0]


def wait_for(path, process):
    deadline = time.monotonic() + 300
    while not path.exists():
        assert process.poll() is None, output(process)
        assert time.monotonic() < deadline
        time.sleep(0.002)


def checkpoint(folder):
    return torch.load(folder / "last.ckpt", map_location="cpu", weights_only=True)


def rows(folder):
    with (folder / "metrics.csv").open(encoding="utf-8", newline="") as file:
        return [_timeless(row) for row in csv.DictReader(file)]


def outcome(folder):
    """All that a run leaves, but for times."""
    saved = checkpoint(folder)
    files = [*folder.glob("model/*"), *folder.glob("snapshots/*"), *folder.glob("*.hyp")]
    return {
        "weights": {name: tensor.numpy().tobytes() for name, tensor in saved["state_dict"].items()},
        "validation": [saved["callbacks"][name] for name in ("BestModel", "Patience")],
        "files": {path.relative_to(folder): path.read_bytes() for path in files},
        "rows": rows(folder),
        "result": _timeless(result(folder)) | {"commit": None},
    }


def _timeless(figures):
    return {name: value for name, value in figures.items() if "second" not in name}
