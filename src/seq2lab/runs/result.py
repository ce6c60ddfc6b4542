"""result.json, which a run writes last."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from seq2lab.runs.folder import RunFolder
from seq2lab.runs.migrations import upgrade_result
from seq2lab.runs.stored import read_stored, write_stored

FORMAT = 1
BLEU_TOKENIZER = r"tok:(\w+(?:-mecab)?)"  # in a signature; MeCab's versions follow its name


class Scores(BaseModel):
    """The best model's scores on one set."""

    bleu: Annotated[float, Field(ge=0, le=100.001)]
    chrf: Annotated[float, Field(ge=0, le=100.001)]
    signature: Annotated[str, Field(pattern=BLEU_TOKENIZER)]
    chrf_signature: str


class NamedScores(Scores):
    """Those on one of several test sets."""

    name: str
    hash: str


class Result(BaseModel, allow_inf_nan=False):
    """The keys of result.json that seq2lab itself reads."""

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
    model_code: str
    threads: int | None
    test_sets: tuple[NamedScores, ...] = ()  # only if there are several
    split_lines: int


def read_result(folder: RunFolder) -> Result:
    return read_stored(folder.result, Result, FORMAT, upgrade_result)


def write_result(folder: RunFolder, result: dict[str, Any]) -> dict[str, Any]:
    """This makes the run a finished one. Returns what the file holds."""
    write_stored(folder.result, FORMAT, result)
    return {"format": FORMAT, **result}
