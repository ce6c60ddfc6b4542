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
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.identity import Identity, read_identity
from seq2lab.runs.result import BLEU_TOKENIZER, Result, read_result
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
    def bleu_tokenizer(self) -> str:
        return re.findall(BLEU_TOKENIZER, self.result.test.signature)[0]


def read_run(job: Job) -> Run:
    folder = RunFolder(job.folder)
    _present(folder.config)
    *test_set, hypotheses = _read_aligned([folder.text("test", kind) for kind in ("src", "ref", "hyp")])
    valid_set = _read_aligned([folder.text("valid", kind) for kind in ("src", "ref")])
    return Run(job, read_result(folder), read_identity(folder), tuple(valid_set), tuple(test_set), hypotheses)


def read_curve(folder: Path) -> list[Validation]:
    """The run's validations; none if metrics.csv is lost, since no score depends on it."""
    try:
        rows = list(csv.DictReader(read_lines(RunFolder(folder).metrics)))
        columns = ("step", "train_seconds", "val/bleu", "val/loss")
        points = [[float(row[column]) for column in columns] for row in rows if row["val/bleu"]]
    except (UserError, csv.Error, KeyError, TypeError, ValueError):
        return []
    return [
        Validation(step=step, train_seconds=seconds, bleu=bleu, loss=loss)
        for step, seconds, bleu, loss in points
        if math.isfinite(step + seconds + bleu + loss)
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
