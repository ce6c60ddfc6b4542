"""How the time and memory of one batch grow with sentence length and vocabulary, beside its arithmetic.

The reference model, with random weights, on 64 rows of random tokens. A translation is made to be as long
as its source. Each case has a fresh process. Memory is that process's peak, less what it held before the
model was built, and less the weights with, in training, their gradients and Adam's two moments.

example:
  python benchmarks/growth.py --threads 1
"""

import argparse
import json
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median
from typing import Any

import psutil
from measure import MEGABYTES, describe, machine, markdown, progress, thread_variables
from workload import reference_config

BEAM = 5
TRAINING, SEARCH = "Training", f"Beam {BEAM}"
LENGTH = 16  # tokens in a sentence, the end token among them: about Multi30k's mean
LARGE_VOCABULARY = 32_000


def gigaflops(task: str, rows: int, length: int, vocabulary: int, width: int) -> float:
    """Two for each multiply-add of a product. The length² × width tanh of concat is not counted."""
    encoder = 6 * width**2 + width**2  # two LSTMs of half the width, and the attention's keys
    cell = 3 * 4 * width**2  # the token, the fed output and the state, into four gates
    attention = width**2 + 2 * length * width + 2 * width**2  # query; scores and weighted sum; joining
    decoder = cell + attention + vocabulary * width
    # A backward pass is twice the forward pass, and a search's first step has only one hypothesis.
    if task == TRAINING:
        return 2 * rows * 3 * length * (encoder + decoder) / 1e9
    return 2 * rows * (length * encoder + (1 + BEAM * (length - 1)) * decoder) / 1e9


def make_batch(
    config: dict[str, Any], task: str, rows: int, length: int, vocabulary: int
) -> tuple[Callable[[], None], float]:
    """A function that does one batch, and the megabytes that the model holds whatever the batch."""
    # Imported in the worker alone, whose peak memory would otherwise start at that of its parent.
    import torch
    from training_step import TrainingStep

    from seq2lab.accelerate import speed_up, weights_reused
    from seq2lab.config.schema import read_plan
    from seq2lab.data.tokenizer import EOS, SPECIAL_IDS
    from seq2lab.models.build import build_network
    from seq2lab.search.beam import beam_search
    from seq2lab.search.scoring import Scoring

    torch.manual_seed(0)
    network = build_network(read_plan(config).network, vocabulary, vocabulary).eval()
    speed_up(network)
    weights = sum(parameter.nbytes for parameter in network.parameters()) / 1e6
    source, target = torch.randint(SPECIAL_IDS, vocabulary, (2, rows, length))
    source[:, -1] = target[:, -1] = EOS
    if task == TRAINING:
        step = TrainingStep(network, config)
        return lambda: step(source, target), 4 * weights

    network.output.project.bias.data[EOS] = -30  # so that no hypothesis ends before the limit

    def search() -> None:
        with torch.inference_mode(), weights_reused():
            found = beam_search(network, source, Scoring.create([length] * rows, 1.0), BEAM).hypotheses()
        if any(len(best.tokens) != length - 1 for [best] in found):
            raise RuntimeError("A translation ended early, so the arithmetic is not what the formula says.")

    return search, weights


def measure(
    config: dict[str, Any], task: str, length: int, vocabulary: int, repeats: int
) -> dict[str, float]:
    rows = config["trainer"]["batch_size"]
    make_batch(config, task, rows=2, length=2, vocabulary=16)[0]()  # loads the code, for the baseline
    baseline = psutil.Process().memory_info().rss / 1e6
    batch, held = make_batch(config, task, rows, length, vocabulary)
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        batch()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MEGABYTES
    return {
        "GFLOP": gigaflops(task, rows, length, vocabulary, config["model"]["hidden_size"]),
        "Time, ms": 1000 * median(seconds[1:]),
        "Memory of the batch, MB": peak - baseline - held,
        "Memory of the model, MB": held,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    args = parser.parse_args()
    if min(args.repeats, args.threads) < 1:
        parser.error("give at least one repeat and one thread")

    facts, config = machine() | {"threads": args.threads}, reference_config()
    os.environ.update(thread_variables(args.threads))
    usual = config["tokenizer"]["vocab_size"]
    cases, rows = [], []
    for task in (TRAINING, SEARCH):
        first: dict[str, float] = {}
        for length, vocabulary in ((LENGTH, usual), (10 * LENGTH, usual), (LENGTH, LARGE_VOCABULARY)):
            name = f"{task}, length {length}, vocabulary {vocabulary:,}"
            progress(name)
            with ProcessPoolExecutor(1, get_context("spawn")) as worker:
                found = worker.submit(measure, config, task, length, vocabulary, args.repeats).result()
            first = first or found
            cases.append({"task": task, "length": length, "vocabulary": vocabulary, **found})
            rows.append(
                [name, *(f"{value:,.0f} (×{value / first[key]:.1f})" for key, value in found.items())]
            )
    if args.json:
        print(json.dumps({"machine": facts, "cases": cases}, indent=2))
    else:
        print(describe(facts), markdown(["One batch", *first], rows), sep="\n")


if __name__ == "__main__":
    main()
