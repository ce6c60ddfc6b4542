"""Reading a finished run: its result, its config, its translations and its learning curve."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from seq2lab.analysis.comparison.jobs import Job
from seq2lab.analysis.comparison.records import Validation
from seq2lab.data.lines import read_lines
from seq2lab.errors import UserError
from seq2lab.metrics.base import signature_key
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import Identity, read_identity
from seq2lab.runs.result import Result, read_result
from seq2lab.runs.stored import RESTORE


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run, with its held-out text."""

    job: Job
    result: Result
    identity: Identity
    valid_set: tuple[tuple[str, ...], ...]  # the sources and the references
    test_set: tuple[tuple[str, ...], ...]
    hypotheses: tuple[str, ...]

    @property
    def seed(self) -> int:
        return self.identity.seed

    @property
    def languages(self) -> tuple[str, str]:
        settings = self.identity.settings
        source, target = settings["data.source_lang"], settings["data.target_lang"]
        return source, source if settings.get("data.autoencode") == "true" else target

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.result.test if signature_key(name) in self.result.test]

    @property
    def select_by(self) -> str:
        return self.identity.settings.get("validation.select_by", self.metrics[0])

    @property
    def groups_references(self) -> bool:
        return self.identity.settings.get("data.group_references") == "true"

    @property
    def bleu_tokenizer(self) -> str | None:
        named = self.identity.settings.get("validation.bleu_tokenizer", "null")
        stored = re.search(r"tok:(\w+(?:-mecab)?)", self.result.test.get("signature", ""))
        return stored[1] if stored else None if named == "null" else named


def read_run(job: Job) -> Run:
    folder = RunFolder(job.folder)
    _present(folder.config)
    *test_set, hypotheses = _read_aligned([folder.text("test", kind) for kind in ("src", "ref", "hyp")])
    valid_set = _read_aligned([folder.text("valid", kind) for kind in ("src", "ref")])
    return Run(job, read_result(folder), read_identity(folder), tuple(valid_set), tuple(test_set), hypotheses)


def read_outputs(run: Run, split: str) -> tuple[str, ...]:
    return _read_aligned([RunFolder(run.job.folder).text(split, kind) for kind in ("hyp", "ref")])[0]


def read_curve(folder: Path, metric: str) -> list[Validation]:
    """The run's validations; none if metrics.csv is lost, since no score depends on it."""
    try:
        rows = [row for row in csv.DictReader(read_lines(RunFolder(folder).metrics)) if row["val/loss"]]
        columns = ("step", "train_seconds", "val/loss", f"val/{metric}")
        points = [[float(row[column]) if row.get(column) else None for column in columns] for row in rows]
    except (UserError, csv.Error, KeyError, TypeError, ValueError):
        return []
    return [
        Validation(step=step, train_seconds=seconds, loss=loss, score=score)
        for step, seconds, loss, score in points
        if step is not None and seconds is not None and loss is not None
        if math.isfinite(step + seconds + loss + (score or 0))
    ]


def _present(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path} is missing. {RESTORE}")
    return path


def _read_aligned(paths: list[Path]) -> list[tuple[str, ...]]:
    sides = []
    for path in map(_present, paths):
        try:
            sides.append(tuple(read_lines(path)))
        except UserError:
            raise UserError(f"{path} is damaged: it is not lines of UTF-8 text. {RESTORE}") from None
    if len(set(map(len, sides))) > 1 or not sides[0]:
        sizes = (f"{path.name} has {len(side):,} lines" for path, side in zip(paths, sides, strict=True))
        raise UserError(f"{paths[0].parent} is damaged: {', '.join(sizes)}. {RESTORE}")
    return sides
