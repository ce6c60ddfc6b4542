"""One trial: a short, ordinary run on the synthetic phrasebook, and a search with a given model."""

import csv
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

from seq2lab.doctor.privacy import public_line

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
    from seq2lab.config.files import compose
    from seq2lab.config.job import Job
    from seq2lab.config.new_run import with_defaults
    from seq2lab.data.datasets.phrasebook import generate
    from seq2lab.data.notices import Notices
    from seq2lab.training.train import train
    from seq2lab.translator import Translator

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
    with _warnings_kept() as records:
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
        list(dict.fromkeys(public_line(record.getMessage()) for record in records)),
    )


@contextmanager
def _warnings_kept() -> Iterator[list[logging.LogRecord]]:
    log, handler = logging.getLogger("seq2lab"), BufferingHandler(capacity=10**6)
    handler.setLevel(logging.WARNING)
    log.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        log.removeHandler(handler)
