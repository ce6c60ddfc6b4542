"""The run folder: its files' names, and who may write to it."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from seq2lab.atomic import write_atomically
from seq2lab.commands import command
from seq2lab.errors import UserError
from seq2lab.runs.migrations import upgrade_config

SWEEP_MANIFEST = "sweep.json"  # a folder that has one is a sweep's, not a run's


class Busy(UserError):
    """The folder is in another process's hands."""


@contextmanager
def locked(folder: Path, if_taken: UserError) -> Iterator[None]:
    """Keep other processes out. The system releases the lock when its owner dies, however it dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise if_taken from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.model = path / "model"
        self.checkpoint = path / "last.ckpt"
        self.snapshots = path / "snapshots"
        self.metrics = path / "metrics.csv"
        self.attention = path / "attention"
        self.trained_on = path / "trained_on.npz"
        self.result = path / "result.json"
        self.failure = path / "failure.txt"  # these two are only for the jobs of a sweep
        self.log = path / "log.txt"

    def resume_command(self, *overrides: str) -> str:
        plugins = self.read_config().get("plugins") if self.config.is_file() else None
        named = [f"plugins=[{','.join(plugins)}]"] if plugins else []
        return command("seq2lab", "train", f"resume={self.path}", *named, *overrides)

    def read_config(self) -> dict[str, Any]:
        if not self.config.is_file():
            raise UserError(
                f"There is no run in {self.path}. Name a run's folder, which holds a config.yaml."
            )
        try:
            config = yaml.safe_load(self.config.read_bytes())
        except (yaml.YAMLError, ValueError, OSError):
            config = None
        if not isinstance(config, dict):
            raise UserError(f"{self.config} is damaged: it is not a config in YAML. Restore it from a copy.")
        return upgrade_config({str(key): value for key, value in config.items()})

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.config, yaml.safe_dump(config, allow_unicode=True, sort_keys=False))

    def read_result(self) -> dict[str, Any] | None:
        """None unless the run has finished."""
        try:
            result = json.loads(self.result.read_bytes())
        except (OSError, ValueError):
            return None
        return result if isinstance(result, dict) and "test" in result else None

    def note_failure(self, cause: str) -> None:
        with suppress(OSError):  # the cause may be a full disk
            self.path.mkdir(parents=True, exist_ok=True)
            write_atomically(self.failure, f"{cause}\n".encode(errors="backslashreplace"))

    def last_step(self) -> int:
        """How far the run has got, also while another process trains it."""
        try:
            return int(self.metrics.read_bytes().split(b"\n")[-2].partition(b",")[0])
        except (OSError, ValueError, IndexError):
            return 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with locked(self.path, Busy(f"Another process is training in {self.path}. Wait for it, or stop it.")):
            try:
                for partial in [*self.path.glob(".*.partial"), *self.path.glob("*/.*.partial")]:
                    partial.unlink()  # left by a process that was killed while it wrote
                yield
            finally:
                with suppress(OSError):
                    if [entry.name for entry in self.path.iterdir()] == [".lock"]:
                        (self.path / ".lock").unlink()

    def remove_if_empty(self) -> None:
        """Hydra makes the folder before we can refuse the job."""
        with suppress(OSError):
            self.path.rmdir()

    def has_lost_checkpoint(self) -> bool:
        """Whether the run got further than its first checkpoint, which follows its first validation."""
        if self.checkpoint.exists():
            return False
        text = self.metrics.read_text(encoding="utf-8", errors="replace") if self.metrics.exists() else ""
        rows = csv.DictReader(text.replace("\0", "").splitlines())  # a power cut can leave zeros
        return self.result.exists() or sum(bool(row.get("val/bleu")) for row in rows) > 1

    def rewind(self, step: int) -> None:
        """Remove what the run wrote after `step`, and is about to write again."""
        self.result.unlink(missing_ok=True)
        for path in [*self.snapshots.glob("step-*.safetensors"), *self.attention.glob("line-*-step-*.png")]:
            number = path.stem.rpartition("-")[2]
            if number.isdecimal() and int(number) > step:
                path.unlink()

    def refuse_if_used(self) -> None:
        """A new run gets no folder in which it would replace a file."""
        if self.config.exists():
            raise UserError(
                f"{self.path} already holds a run. Choose another hydra.run.dir, or continue it with: "
                + self.resume_command()
            )
        if (self.path / SWEEP_MANIFEST).exists():
            raise UserError(f"{self.path} holds a sweep. Choose another hydra.run.dir.")
        texts = [
            self.path / f"{split}.{kind}" for split in ("valid", "test") for kind in ("src", "ref", "hyp")
        ]
        for path in (
            self.model,
            self.checkpoint,
            self.snapshots,
            self.metrics,
            self.attention,
            self.trained_on,
            self.result,
            *self.path.glob("test-[0-9]*.hyp"),
            *texts,
        ):
            if path.exists():
                raise UserError(f"A run would overwrite {path}. Choose another hydra.run.dir.")
