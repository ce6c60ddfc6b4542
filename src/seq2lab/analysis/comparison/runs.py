"""Reading a finished run: its result, its config, its translations and its learning curve."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from seq2lab.analysis.comparison.defaults import Flat
from seq2lab.analysis.comparison.jobs import CONFIG, RESTORE, RESULT, Job, Stored, read_config, read_stored
from seq2lab.analysis.comparison.records import Validation
from seq2lab.data.lines import read_lines
from seq2lab.errors import UserError

METRICS = "metrics.csv"
# Their product is the pairs of a step, and only that bears on what is learnt.
SPLIT = tuple(f"trainer.{name}" for name in ("batch_size", "accumulate_grad_batches", "devices", "num_nodes"))
_TOKENIZER = r"tok:(\w+(?:-mecab)?)"  # MeCab's versions follow its name


class Scores(BaseModel):
    bleu: Annotated[float, Field(ge=0, le=100.001)]
    chrf: Annotated[float, Field(ge=0, le=100.001)]
    signature: Annotated[str, Field(pattern=_TOKENIZER)]
    chrf_signature: str


class NamedScores(Scores):
    """Those on one of several test sets."""

    name: str
    hash: str


class Result(Stored):
    steps: int
    train_seconds: float
    tokens_per_second: float
    parameters: int
    device: str
    valid: Scores
    test: Scores
    synthetic: bool
    corpus_hash: str
    versions: dict[str, str]
    commit: str | None
    # The first release stored neither of these.
    model_code: str | None = None
    threads: int | None = None
    # 0.3.0 had one test set, and translated every line whole.
    test_sets: tuple[NamedScores, ...] = ()
    split_lines: int = 0


@dataclass(frozen=True, eq=False)
class Run:
    job: Job
    result: Result
    config: Flat
    seed: int
    valid_set: tuple[tuple[str, ...], ...]  # the sources and the references
    test_set: tuple[tuple[str, ...], ...]
    hypotheses: tuple[str, ...]

    @property
    def code(self) -> str:
        """Without a hash of the model's code, only one release at one commit is known to be the same."""
        release = self.result.versions.get("seq2lab", "unknown")
        commit = re.sub(r"(?<=^[0-9a-f]{7})[0-9a-f]+", "", self.result.commit or "")
        return self.result.model_code or (f"{release}@{commit}" if commit else release)

    @property
    def split(self) -> dict[str, int]:
        """How a step is divided into batches and among devices."""
        return {key: value for key in SPLIT if isinstance(value := self.config.get(key), int)}

    @property
    def kind_of_step(self) -> tuple[str | None, int]:
        """Runs of one kind count as equal whatever their `split`. A sweep's variants may be about that."""
        return self.job.variant, math.prod(self.split.values())

    @property
    def languages(self) -> tuple[str, str]:
        source, target = (str(self.config[f"data.{side}_lang"]) for side in ("source", "target"))
        return source, source if self.config.get("data.autoencode") else target

    @property
    def bleu_tokenizer(self) -> str:
        return re.findall(_TOKENIZER, self.result.test.signature)[0]


def read_run(job: Job) -> Run:
    result = read_stored(_present(job.folder / RESULT), Result)
    config = read_config(_present(job.folder / CONFIG))
    if config is None:
        raise UserError(f"{job.folder / CONFIG} is damaged: it is not a run's whole config. {RESTORE}")
    *test_set, hypotheses = _read_aligned(job.folder, "test.src", "test.ref", "test.hyp")
    valid_set = _read_aligned(job.folder, "valid.src", "valid.ref")
    return Run(job, result, config, config["seed"], tuple(valid_set), tuple(test_set), hypotheses)


def read_curve(folder: Path) -> list[Validation]:
    """The run's validations; none if metrics.csv is lost, since no score depends on it."""
    try:
        rows = list(csv.DictReader(read_lines(folder / METRICS)))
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


def _read_aligned(folder: Path, *names: str) -> list[tuple[str, ...]]:
    paths = [_present(folder / name) for name in names]
    sides = []
    for path in paths:
        try:
            sides.append(tuple(read_lines(path)))
        except UserError:
            raise UserError(f"{path} is damaged: it is not lines of UTF-8 text. {RESTORE}") from None
    if len(set(map(len, sides))) > 1 or not sides[0]:
        sizes = ", ".join(f"{name} has {len(side):,} lines" for name, side in zip(names, sides, strict=True))
        raise UserError(f"{folder} is damaged: {sizes}. Restore it from a copy, or move it away.")
    return sides
