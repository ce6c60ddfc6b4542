"""The run folder: its files' names, and who may write to it."""

import csv
import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from seq2lab.core.atomic import remove, write_atomically
from seq2lab.core.commands import command
from seq2lab.core.locks import Busy, exclusively
from seq2lab.errors import UserError, is_pruned
from seq2lab.runs import slurm

SWEEP_MANIFEST = "sweep.json"  # a folder that has one is a sweep's, not a run's
# The store's names, since it would import torch. Most are those of a pretrained model's files.
_MODEL_FILE = (
    r"(weights|model)\.safetensors|(source|target)\.spm|(spiece|sentencepiece\.bpe)\.model|merges\.txt"
    r"|(spec|tokenizer|(generation_|tokenizer_)?config|(target_)?vocab|special_tokens_map|added_tokens)\.json"
)
_LOCK = ".lock"
_HELD_OUT_TEXT = re.compile(r"(valid|test)(.*)\.(?:src|ref|hyp)")


def new_folder_name() -> str:
    """The time, and a random ending for folders that are made in the same second."""
    return f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(2)}"


def weights_in(model: Path) -> Path:
    """The weights' file of a model folder."""
    return path if (path := model / "model.safetensors").exists() else model / "weights.safetensors"


def locked(folder: Path, if_taken: UserError) -> AbstractContextManager[None]:
    """Keep other processes out, for as long as this one lives."""
    folder.mkdir(parents=True, exist_ok=True)
    return exclusively(folder / _LOCK, if_taken)


class RunFolder:
    """The paths of a run's files, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.overrides = path / "overrides.json"
        self.model = path / "model"
        self.checkpoint = path / "last.ckpt"
        self.snapshots = path / "snapshots"
        self.metrics = path / "metrics.csv"
        self.attention = path / "attention"
        self.tensorboard = path / "tensorboard"
        self.trained_on = path / "trained_on.npz"
        self.pairs = path / "pairs"  # those that were given in Python
        self.identity = path / "identity.json"
        self.result = path / "result.json"
        self.wandb = path / "wandb"
        self.pruned = path / "pruned.txt"
        self.failure = path / "failure.txt"  # these three are only for the jobs of a sweep
        self.log = path / "log.txt"
        self.submission = path / "submission.json"

    def text(self, held_out_set: str, kind: str) -> Path:
        """The sources (src), references (ref) or translations (hyp) of valid, test, test-2 and so on."""
        return self.path / f"{held_out_set}.{kind}"

    @property
    def is_finished(self) -> bool:
        """A run writes its result last, and removes it before it trains on."""
        return self.result.exists()

    @property
    def is_pruned(self) -> bool:
        """A search for settings has given this trial up, so no result is to come."""
        return self.pruned.exists()

    def holds_a_run(self) -> bool:
        """Other programs also call their files config.yaml and result.json, so the name is not enough."""
        has_scores = self.result.is_file() and any(
            self.text(name, "hyp").is_file() for name in ("test", "valid")
        )
        has_weights = self.checkpoint.is_file() and weights_in(self.model).is_file()
        if has_scores or has_weights or self.failure.is_file():
            return True
        try:
            return is_run_config(self.read_config())
        except UserError:
            return False

    def resume_command(self, *overrides: str) -> str:
        return command("seq2lab", "train", f"resume={self.path}", *overrides)

    def read_config(self) -> dict[str, Any]:
        from seq2lab.runs.migrations import upgrade_config  # with the readers, which --help need not wait for

        if not self.config.is_file():
            raise UserError(f"There is no run in {self.path}. Name a run's folder, which has a config.yaml.")
        try:
            config = yaml.load(self.config.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        except (yaml.YAMLError, ValueError, OSError, RecursionError):
            config = None
        if not isinstance(config, dict):
            raise UserError(f"{self.config} is damaged: it is not a config in YAML. Restore it from a copy.")
        return upgrade_config({str(key): value for key, value in config.items()})

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.config, yaml.safe_dump(config, allow_unicode=True, sort_keys=False))

    def remove_config(self) -> None:
        """For a run that never trained, so that a corrected command may use the folder."""
        for path in (self.overrides, self.config, self.path / slurm.MARK):
            remove(path)

    def note_failure(self, cause: str) -> None:
        with suppress(OSError):  # the cause may be a full disk
            self.path.mkdir(parents=True, exist_ok=True)
            write_atomically(self.failure, f"{cause}\n".encode(errors="backslashreplace"))

    @contextmanager
    def failure_noted(self) -> Iterator[None]:
        """For a job of a sweep. Only the first error is kept, because other ranks then fail too."""
        try:
            yield
        except Exception as error:
            if not (isinstance(error, Busy) or is_pruned(error) or self.failure.exists()):
                kind = "" if isinstance(error, UserError | OSError) else f"{type(error).__name__}: "
                self.note_failure("\n".join(f"{kind}{error}".strip().splitlines()[:2]))
            raise

    def last_step(self) -> int:
        """How far the run has got, also while another process trains it."""
        try:
            return int(self.metrics.read_bytes().split(b"\n")[-2].partition(b",")[0])
        except (OSError, ValueError, IndexError):
            return 0

    @contextmanager
    def lock(self) -> Iterator[None]:
        with locked(self.path, Busy(f"Another process is training in {self.path}. Wait for it, or stop it.")):
            try:
                for partial in [*self.path.glob(".*.partial"), *self.path.glob("*/.*.partial")]:
                    remove(partial)  # left by a process that was killed while it wrote
                yield
            finally:
                with suppress(OSError):
                    if all(entry.name.startswith(_LOCK) for entry in self.path.iterdir()):
                        (self.path / _LOCK).unlink()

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
        return self.is_finished or sum(row.get("step") != "0" for row in rows if row.get("val/loss")) > 1

    def rewind(self, step: int) -> None:
        """Remove what the run wrote after `step`, and is about to write again."""
        remove(self.result)
        for path in [*self.snapshots.glob("step-*.safetensors"), *self.attention.glob("line-*-step-*.png")]:
            number = path.stem.rpartition("-")[2]
            if number.isdecimal() and int(number) > step:
                remove(path)

    def refuse_if_used(self) -> None:
        """A new run gets no folder in which it would replace a file."""
        if self.config.exists():
            raise UserError(
                f"{self.path} already holds a run. Choose another hydra.run.dir, or continue it with: "
                + self.resume_command()
            )
        if (self.path / SWEEP_MANIFEST).exists():
            raise UserError(f"{self.path} holds a sweep. Choose another hydra.run.dir.")
        shared = {self.wandb, self.tensorboard, self.failure, self.log}  # these may be there already
        texts = [self.text(name, kind) for name in ("valid", "test") for kind in ("src", "ref", "hyp")]
        for path in (*self.own_paths(), *texts, *self.path.glob("test-[0-9]*.hyp")):
            if os.path.lexists(path) and path not in shared:
                raise UserError(f"A run would overwrite {path}. Choose another hydra.run.dir.")

    def own_paths(self) -> list[Path]:
        """Those that have the same name in every run."""
        return [path for path in vars(self).values() if path != self.path]


def is_run_config(config: dict[str, Any]) -> bool:
    data = config.get("data")
    has_languages = isinstance(data, dict) and {"source_lang", "target_lang"} <= data.keys()
    return has_languages and isinstance(config.get("seed"), int)


def is_own_file(path: Path) -> bool:
    """Whether this name is one that a run, a model or a sweep writes, now or later."""
    folder, name = path.parent, path.name.lower()  # macOS and Windows ignore case
    if re.fullmatch(_MODEL_FILE, name) and (folder / "spec.json").exists() and weights_in(folder).exists():
        return True
    if name == SWEEP_MANIFEST and (folder / SWEEP_MANIFEST).exists():
        return True
    if any(each.name == "wandb" and RunFolder(each.parent).holds_a_run() for each in (path, *path.parents)):
        return True
    if (run := RunFolder(folder)).holds_a_run():
        if text := _HELD_OUT_TEXT.fullmatch(name):  # of several test sets, each has its name in the middle
            return not text[2] or all(path.with_suffix(kind).exists() for kind in (".src", ".ref", ".hyp"))
        return name in (_LOCK, f"{_LOCK}.lease", slurm.MARK) or folder / name in run.own_paths()
    run = RunFolder(folder.parent)
    own = {run.model: _MODEL_FILE, run.snapshots: r"step-.*", run.attention: r"line-.*\.png"}
    return folder in own and re.fullmatch(own[folder], name) is not None and run.holds_a_run()
