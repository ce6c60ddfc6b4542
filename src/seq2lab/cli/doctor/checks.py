"""Which trials a device gets, and whether each computes what the plain code does on the CPU in float32.

A trial is a short, ordinary run on the synthetic phrasebook, and a search with a given model.
"""

import csv
import logging
import math
import os
import tempfile
import time
from logging.handlers import BufferingHandler
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from seq2lab.cli.doctor.child import Child, Failure, OutOfTime
from seq2lab.cli.doctor.privacy import public_line
from seq2lab.core.fast_paths import FAST_PATHS

# Between them they use every fast path. The advice is about the first, which is the default model.
MODELS = {
    "lstm": [],
    "gru": ["model/encoder=bigru", "model.decoder.cell=gru", "model/attention=coverage", "model/output=copy"],
    "transformer": ["model/encoder=transformer", "model/decoder=transformer", "model.layers=2"],
}
DEFAULT_MODEL = "lstm"
# Two batches come round again and again, so the later rounds meet no new shape, and can be timed.
ROUND, ROUNDS = 2, 8
SETTINGS = [
    *("data.train_size=1000", "data.held_out_size=2", "trainer.batch_size=32", "search.beam_size=1"),
    "model.dropout=1e-9",  # dropout runs and drops nothing, as each device would draw other numbers
    *("validation.samples=0", "validation.maps=0", "validation.snapshots=0", "logger=csv"),
]
SENTENCES, BEAM_SIZE = 16, 5
# Relative differences. On a GPU, cuDNN's float32 is TF32, which has the precision of float16.
ON_A_CPU, ON_A_GPU, IN_16_BITS = 0.001, 0.01, 0.05


class Trial(NamedTuple):
    """A way to compute. The defaults are the reference."""

    device: str = "cpu"  # or mps, or cuda:N for a process that sees only that GPU
    model: str = DEFAULT_MODEL
    plain: str = "all"  # as in SEQ2LAB_PLAIN
    precision: str = "32-true"
    graphs: bool = False


class Measured(NamedTuple):
    """What a trial has computed, and how fast."""

    losses: list[float]  # of each round
    gradient_norm: float  # after the first round
    scores: list[float]  # of each sentence's best translation
    tokens_per_second: float
    sentences_per_second: float
    fast_paths: list[str]
    warnings: list[str]


def measure(trial: Trial, folder: Path) -> Measured:
    """The first trial of each model leaves in `folder` the weights with which all of them search."""
    # These bring torch, which the doctor's own process does without.
    from seq2lab.config.files import compose, with_defaults
    from seq2lab.config.job import Job
    from seq2lab.data.datasets.phrasebook import generate
    from seq2lab.data.notices import Notices
    from seq2lab.inference.translator import Translator
    from seq2lab.training.train import train

    os.environ["SEQ2LAB_PLAIN"] = trial.plain
    device, steps, searched = trial.device.partition(":")[0], ROUND * ROUNDS, folder / trial.model
    overrides = [
        *(*SETTINGS, *MODELS[trial.model], f"+trainer.overfit_batches={ROUND}"),
        *(f"trainer.log_every_n_steps={ROUND}", f"trainer.max_steps={steps}"),
        *(f"trainer.accelerator={device}", f"trainer.precision={trial.precision}"),
        *["trainer.cuda_graphs=true"] * trial.graphs,
    ]
    run = Path(tempfile.mkdtemp(dir=folder)) if searched.exists() else searched
    # Short ones, because a model that has hardly learnt writes up to the length limit.
    texts = sorted((each.source for each in generate(0, 0, 4 * SENTENCES)["test"]), key=len)[:SENTENCES]
    logged = BufferingHandler(capacity=10**6)
    logged.setLevel(logging.WARNING)
    logging.getLogger("seq2lab").handlers = [logged]  # this process does nothing but trials
    result = train(Job(with_defaults(compose(overrides)), str(run), "doctor")) or {}
    translator, seconds = Translator.load(searched, device, cuda_graphs=trial.graphs), []
    for _ in range(2 if device == "cpu" else 4):  # a GPU takes longer to reach its speed
        began = time.perf_counter()
        found = translator.search(texts, beam_size=BEAM_SIZE, notices=Notices())
        seconds.append(time.perf_counter() - began)
    with (run / "metrics.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["train/loss"]]
    return Measured(
        [float(row["train/loss"]) for row in rows],
        float(rows[0]["train/gradient_norm"]),
        [best.score for best, *_ in found],
        max(float(row["train/tokens_per_second"]) for row in rows[ROUNDS // 2 :]),
        len(texts) / min(seconds),
        result["fast_paths"],
        list(dict.fromkeys(public_line(record.getMessage()) for record in logged.buffer)),
    )


class Check(NamedTuple):
    """A trial and its outcome."""

    trial: Trial
    label: str  # of its fast paths
    status: str  # ok, differs, failed, skipped, or eager if graphs were asked for and not replayed
    measured: Measured | None = None
    differences: tuple[float, float] = math.nan, math.nan  # from the reference, in training and in the search
    note: str = ""

    @property
    def is_faulty(self) -> bool:
        return self.status in ("differs", "failed")

    def as_dict(self) -> dict[str, Any]:
        trial, measured, differences = self.trial, self.measured, self.differences
        training, search = (float(f"{each:.2g}") if math.isfinite(each) else None for each in differences)
        return {
            **{"device": trial.device, "model": trial.model, "precision": trial.precision},
            **{"fast_paths": self.label, "cuda_graphs": trial.graphs, "status": self.status},
            **{"training_difference": training, "search_difference": search},
            "tokens_per_second": measured and round(measured.tokens_per_second),
            "sentences_per_second": measured and round(measured.sentences_per_second),
            "note": self.note,
        }


class Checker:
    """Runs trials in the children that it is given, and compares them with the references."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._references: dict[str, Measured] = {}

    def references(self, child: Child) -> list[Check]:
        return [self._check(child, Trial(model=model), "none") for model in MODELS]

    def on_device(self, child: Child, device: str, precisions: list[str]) -> list[Check]:
        """First what the advice chooses among, then each fast path alone, to find the one at fault."""
        fast = [Trial(device, model, plain="") for model in MODELS]
        checks = [self._check(child, trial, "all") for trial in fast]
        in_use = {  # each path, with a model that uses it
            name: check.trial
            for check in reversed(checks)
            for name in (check.measured.fast_paths if check.measured else FAST_PATHS)
            if name in FAST_PATHS and name != "collector"
        }
        planned = [(fast[0]._replace(precision=precision), "all") for precision in precisions]
        if device.startswith("cuda"):
            with_graphs = [trial for trial in (*fast, *dict(planned)) if trial.precision != "16-mixed"]
            planned += [(trial._replace(graphs=True), "all") for trial in with_graphs]
        if device != "cpu":
            planned += [(trial._replace(plain="all"), "none") for trial in fast]
        if in_use.pop("kernels", None):  # it has no work of its own, but others call it
            planned.append((fast[0]._replace(plain="kernels"), "all but kernels"))
        for name, trial in sorted(in_use.items()):
            others = ",".join(each for each in FAST_PATHS if each not in (name, "kernels"))
            planned.append((trial._replace(plain=others), name))
        return checks + [self._check(child, trial, label) for trial, label in planned]

    def _check(self, child: Child, trial: Trial, label: str) -> Check:
        is_reference = trial == Trial(model=trial.model)
        if not is_reference and trial.model not in self._references:
            return Check(trial, label, "skipped", note="There is no reference.")
        try:
            measured = child.call(measure, trial, self.folder)
        except Failure as failure:
            status = "skipped" if isinstance(failure, OutOfTime) else "failed"
            return Check(trial, label, status, note=str(failure))
        reference = self._references.setdefault(trial.model, measured)
        differences = _differences(measured, reference)
        in_float32 = ON_A_CPU if trial.device == "cpu" else ON_A_GPU
        limits = (in_float32 if trial.precision == "32-true" else IN_16_BITS), in_float32
        agrees = all(difference <= limit for difference, limit in zip(differences, limits, strict=True))
        status, note = "ok" if agrees else "differs", " ".join(measured.warnings)
        if trial.graphs and ("graphs" not in measured.fast_paths or "runs eagerly" in note):
            child.restart()  # a failed capture can leave CUDA's random generator unusable
            status = "eager" if agrees else status
        return Check(trial, label, status, measured, differences, note)


def _differences(found: Measured, reference: Measured) -> tuple[float, float]:
    """The largest in training. The search's is a mean, because rounding may turn a near tie in one beam."""

    def relative(ours: list[float], theirs: list[float]) -> list[float]:
        ratios = (abs(a - b) / max(abs(b), 1e-9) for a, b in zip(ours, theirs, strict=True))
        return [math.inf if math.isnan(ratio) else ratio for ratio in ratios]

    training = relative(*([*each.losses, each.gradient_norm] for each in (found, reference)))
    return max(training), fmean(relative(found.scores, reference.scores))
