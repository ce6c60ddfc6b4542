"""result.json, which a run writes last."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from seq2lab.data.pairs import Part
from seq2lab.metrics.base import signature_key
from seq2lab.metrics.strings import Unit
from seq2lab.runs.dotted import flatten
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.migrations import upgrade_result
from seq2lab.runs.stored import read_stored, write_stored

FORMAT = 2  # 1 always has a test, and no by_corpus


def _check_scores(scores: dict[str, Any]) -> dict[str, Any]:
    for key, value in flatten(scores).items():  # a summariser's baseline and new n-grams are nested
        is_text = key.endswith("signature") or key in ("name", "files", "hash")
        if not (isinstance(value, str) if is_text else type(value) in (int, float) and math.isfinite(value)):
            raise ValueError(key)
    if not any(signature_key(name) in scores for name in scores):
        raise ValueError("no score")
    return scores


# The best model's score and signature under each metric, with the counts of metrics/caveats.py.
# One of several test sets also has a name and a hash.
Scores = Annotated[dict[str, Any], AfterValidator(_check_scores)]


class CorpusResult(BaseModel, allow_inf_nan=False):
    """One of a mixture's corpora."""

    source_lang: str | None
    target_lang: str | None
    tags: tuple[str, ...]
    synthetic: bool
    share: float  # of what is drawn for training
    epochs: float
    pairs: dict[str, Any]  # its lines in "train", "valid" and "test", and which of those sets are "grouped"
    valid: Scores | None
    test: Scores | None


class Result(BaseModel, allow_inf_nan=False):
    """The keys of result.json that seq2lab itself reads."""

    steps: int
    best_step: int | None = None  # 0 if a pretrained model only got worse
    train_seconds: float
    tokens_per_second: float
    parameters: int
    device: str
    valid: Scores
    test: Scores | None  # None under data.test=false
    by_corpus: dict[str, CorpusResult] = {}  # in the order of their lines; `valid` and `test` are the means
    synthetic: bool
    corpus_hash: str
    test_hash: str | None = None
    versions: dict[str, str]
    commit: str | None
    model_code: str
    threads: int | None
    test_sets: tuple[Scores, ...] = ()  # only if there are several
    pairs: dict[str, Any] = {}  # counts, which 0.3.0 did not store
    split_lines: int
    seen_test_lines: tuple[int, ...] | None = None  # that overlap with training, from 1; None up to 0.6.0
    seen_valid_lines: tuple[int, ...] | None = None
    caveats: tuple[str, ...] = ()  # those counts in words
    error_unit: Unit | None = None
    validated_on: int | None = None  # the lines that chose the best model, if they were only part of the set

    def scores(self, split: str | None = None) -> dict[str, Any]:
        """Those of "valid" or "test". By default the test's, or the validation's if there is no test."""
        return self.valid if split == "valid" or self.test is None else self.test

    def parts(self, split: str) -> list[Part]:
        """The corpora whose lines a mixture's "valid" or "test" holds."""
        return [
            Part(name, rows, corpus.target_lang or "", split in corpus.pairs.get("grouped", ()))
            for name, corpus in self.by_corpus.items()
            if (rows := corpus.pairs.get(split))
        ]


def read_result(folder: RunFolder) -> Result:
    remedy = "Restore it from a copy, or delete it and resume the run."
    return read_stored(folder.result, Result, FORMAT, upgrade_result, remedy)


def write_result(folder: RunFolder, result: dict[str, Any]) -> dict[str, Any]:
    """This makes the run a finished one. Returns what the file holds."""
    write_stored(folder.result, FORMAT, result)
    return {"format": FORMAT, **result}


def objective(result: dict[str, Any]) -> float:
    """The best model's score under validation.select_by. Results of 0.3.0 do not name that."""
    name = result.get("select_by", "bleu")
    return result["valid_loss"] if name == "loss" else result["valid"][name]
