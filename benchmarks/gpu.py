"""The tests that need a GPU, and then training and search on it, eagerly and with CUDA graphs.

It needs no network and no corpus: it writes a synthetic one with about Multi30k's lengths and vocabulary.
It fails if a test fails, if graphs give way to eager steps, or if they change more than a few translations.

example:
  python benchmarks/gpu.py trainer.precision=bf16-mixed
"""

import argparse
import csv
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from measure import describe, machine, markdown, progress
from workload import CHECKOUT, FEW, write_lines

from seq2lab import Translator
from seq2lab.cli.main import main as seq2lab
from seq2lab.data.notices import Notices

DEVICE = "cuda"
TRAINING_TARGET, SEARCH_TARGET = 5, 3  # times the eager speed
LEAST_SAME = 0.98  # of the translations; padding changes the rounding, which may decide a close call
WORDS, PAIRS_FOR_A_STEP = 4000, 20
PASSES = 3  # of the search, after a first that captures its graphs
MODELS = {
    "Recurrent": [],
    "Transformer": [
        *("model/encoder=transformer", "model/decoder=transformer", "model/attention=multihead"),
        *("model.hidden_size=128", "model.layers=3"),
    ],
}
NOTES = """\
The recurrent model is that of experiment=reference. Tokens are target tokens, with each sentence's end token.
A target is for the steady speed: the median over the second half of training, or over the later passes of
the search. The other rows include capturing the graphs. Both searches use the eagerly trained model."""


class Trained(NamedTuple):
    steady: float  # tokens a second
    whole: float
    has_graphs: bool


class Searched(NamedTuple):
    steady: float  # tokens a second
    first: float
    texts: list[str]
    has_graphs: bool


def synthetic_pairs(count: int) -> list[tuple[str, str]]:
    """Words with Zipf's frequencies, translated one for one. A model soon learns where to end."""
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, WORDS + 1)
    lengths = random.gamma(9, 1.6, count).astype(int).clip(3, 45)
    rows = np.split(random.choice(WORDS, lengths.sum(), p=shares / shares.sum()), lengths.cumsum()[:-1])
    return [(" ".join(f"s{word}" for word in row), " ".join(f"t{word}" for word in row)) for row in rows]


def write_corpus(folder: Path, pairs: list[tuple[str, str]]) -> list[str]:
    """The overrides that train on these pairs. Few are held out, as validating is not timed."""
    overrides = ["data=files", "tokenizer=word", "data.source_lang=de", "data.target_lang=en"]
    for split, own in (("valid", pairs[:FEW]), ("test", pairs[FEW : 2 * FEW]), ("train", pairs[2 * FEW :])):
        for side, lines in zip(("source", "target"), zip(*own, strict=True), strict=True):
            overrides.append(f"data.{split}_{side}={write_lines(folder / f'{split}.{side}', list(lines))}")
    return overrides


def train(folder: Path, overrides: list[str], with_graphs: bool) -> Trained:
    with redirect_stdout(sys.stderr):
        seq2lab(["train", *overrides, f"trainer.cuda_graphs={with_graphs}", f"hydra.run.dir={folder}"])
    result = json.loads((folder / "result.json").read_bytes())
    with (folder / "metrics.csv").open(encoding="utf-8") as file:
        speeds = [float(cell) for row in csv.DictReader(file) if (cell := row["train/tokens_per_second"])]
    steady = median(speeds[len(speeds) // 2 :])
    return Trained(steady, result["tokens_per_second"], "graphs" in result["fast_paths"])


def search(folder: Path, sources: list[str], with_graphs: bool) -> Searched:
    translator, speeds = Translator.load(folder, DEVICE, cuda_graphs=with_graphs), []
    for _ in range(1 + PASSES):
        start = time.perf_counter()
        found = [best for [best] in translator.search(sources, beam_size=5, notices=Notices())]
        speeds.append(sum(len(each.tokens) + 1 for each in found) / (time.perf_counter() - start))
    has_graphs = with_graphs and translator.beam.graphs.replays > 0 and not translator.beam.graphs.why_eager
    return Searched(median(speeds[1:]), speeds[0], [each.text for each in found], has_graphs)


def row(name: str, eager: float, graphed: float, target: int | None = None) -> None:
    """Printed at once, so that a run that is cut short leaves what it has measured."""
    verdict = f"{target}, {'met' if graphed >= target * eager else 'missed'}" if target else ""
    print(f"| {name} | {eager:,.0f} | {graphed:,.0f} | {graphed / eager:.2f} | {verdict} |", flush=True)


def benchmark(args: argparse.Namespace, folder: Path) -> Iterator[str]:
    """Prints the table's rows, and yields what goes wrong."""
    pairs = synthetic_pairs(args.sentences + 2 * FEW + PAIRS_FOR_A_STEP * args.steps)
    sources = [source for source, _ in pairs[: args.sentences]]
    common = [
        *("experiment=reference", *write_corpus(folder, pairs[args.sentences :])),
        *("logger=csv", "validation.maps=0", f"trainer.accelerator={DEVICE}"),
        *(f"trainer.{name}={args.steps}" for name in ("max_steps", "val_check_interval")),
        f"trainer.log_every_n_steps={min(50, args.steps)}",
    ]
    for name in args.models:
        progress(f"{name}: training and searching, eagerly and with graphs")
        overrides = [
            *{each.partition("=")[0]: each for each in [*common, *MODELS[name], *args.overrides]}.values()
        ]
        eager, graphed = (train(folder / f"{name}-{on}", overrides, on) for on in (False, True))
        row(f"{name}, training", eager.steady, graphed.steady, TRAINING_TARGET)
        row(f"{name}, training: all {args.steps:,} steps", eager.whole, graphed.whole)
        plain, replayed = (search(folder / f"{name}-False", sources, on) for on in (False, True))
        row(f"{name}, beam 5", plain.steady, replayed.steady, SEARCH_TARGET)
        row(f"{name}, beam 5: the first {len(sources):,} sentences", plain.first, replayed.first)
        for work, found in (("training", graphed), ("search", replayed)):
            if not found.has_graphs:
                yield f"{name}: the {work} did not run as graphs to its end."
        same = sum(a == b for a, b in zip(plain.texts, replayed.texts, strict=True))
        if same < LEAST_SAME * len(sources):
            yield f"{name}: with graphs, only {same} of {len(sources)} translations are the same."


def files_with_gpu_tests() -> list[Path]:
    """pytest imports every file that it is given, and some of the others need optional packages."""
    files = sorted((CHECKOUT / "tests").rglob("test_*.py"))
    return [path for path in files if re.search(rb"mark\.gpu|graph_device", path.read_bytes())]


def gpu_name() -> str:
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU. `seq2lab doctor` says why.")
    return torch.cuda.get_device_name()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("overrides", nargs="*", metavar="OVERRIDE", help="for every training run")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="default: both")
    add("--steps", type=int, default=1500, metavar="N", help="of a training run; default: 1500")
    add("--sentences", type=int, default=2000, metavar="N", help="to translate; default: 2000")
    add("--no-tests", action="store_true", help="only the benchmark")
    args = parser.parse_args(arguments)
    if min(args.steps, args.sentences) < 1:
        parser.error("give at least one step and one sentence")
    facts, start = machine() | {"GPU": gpu_name()}, time.perf_counter()
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", *files_with_gpu_tests()]
    failed = (
        not args.no_tests and subprocess.run(tests, cwd=CHECKOUT, stdout=sys.stderr, check=False).returncode
    )
    facts["GPU tests"] = "left out" if args.no_tests else "failed" if failed else "passed"
    header = markdown(["Tokens/s", "Eager", "Graphs", "Ratio", "Target"], [])
    print(describe(facts), header, sep="\n", end="", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        faults = list(benchmark(args, Path(folder)))
    print(f"\n{NOTES}\nIt took {time.perf_counter() - start:.0f} s in all.")
    if faults := ["A test failed."] * bool(failed) + faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
