"""seq2lab beside OpenNMT-py and CTranslate2, through the commands of each, in turn.

parts:
  train        the reference workload: target tokens a second, peak memory and start-up
  bahdanau     the same training with model/decoder=bahdanau
  overhead     the share of a whole run that goes to logging and checkpoints
  search       beam 1 and 5 on the test set, the time for one line, and BLEU against the plain search
  transformer  beam 5 beside CTranslate2, with the same weights, in each precision
  pretrained   t5-small with a beam of 4 beside generate() and CTranslate2, on --news or else on Multi30k
  setup        times nothing: installs OpenNMT-py, and trains the models that `search` needs
  full         only if named: OpenNMT-py's ten epochs, really run, and their BLEU

The others' venvs, the models and the last results (speed.json) are kept in .bench/. For Linux and macOS.

example:
  python benchmarks/speed.py multi30k/data/task1/raw --only train --threads 1
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

import overhead
import sacrebleu
from ctranslate import CTranslate2
from figures import Figures
from measure import describe, machine, run
from opennmt import OpenNMT
from ours import Ours
from workload import EARLY_STEPS, FEW, HOME, Workload, emptied

from seq2lab.core.fast_paths import PRECISIONS
from seq2lab.data.lines import read_parallel
from seq2lab.data.tokenizer import SentencePieceTokenizer
from seq2lab.errors import UserError

T = TypeVar("T")
Side = Ours | OpenNMT | CTranslate2
PARTS = (
    "setup",
    "overhead",
    "train",
    "bahdanau",
    "search",
    "transformer",
    "pretrained",
    "full",
)  # in their order
EPOCHS = 10
PRETRAINED_PEERS = ("generate()", CTranslate2.name)
TIMED_SEARCH = Path(__file__).with_name("timed_search.py")
NOTES = f"""\
A ratio is seq2lab's median over the other's. Tokens are real target pieces and each sentence's end token.
Training speed includes batching. OpenNMT-py's leaves out its first step, and seq2lab's does not.
Outside its steps, a timed seq2lab run starts W&B offline, validates and tests on {FEW} pairs, draws maps
and saves; OpenNMT-py only saves. Memory is peak resident memory; that of helpers (W&B's) is sampled.
OpenNMT-py searches with its own model, and all outputs are counted by cutting their text into pieces again.
"Net" takes off the median time for one line. The others' times leave out SentencePiece, except with t5-small.
With the Transformer and t5-small, each side times its own translating, without the start-up."""


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.workload = workload = Workload(args.corpus)
        self.ours = Ours("seq2lab", workload, args.device)
        self.plain = Ours("seq2lab, plain", workload, args.device, plain="all")
        self.facts = machine() | ({"GPU": _gpu()} if args.device == "cuda" else {})
        self.figures = Figures(self.ours.name, OpenNMT.name if args.against == "peer" else self.plain.name)
        self.transformer_figures = Figures(self.ours.name, CTranslate2.name)
        self.pretrained_figures = {side: Figures(self.ours.name, side) for side in PRETRAINED_PEERS}
        self.search_steps = args.search_steps or workload.epoch_steps
        self.most_threads = max(args.threads)
        self.sources = [pair.source for pair in workload.corpus.test[: args.sentences]]
        self.references = [pair.target for pair in workload.corpus.test[: args.sentences]]

    @cached_property
    def other(self) -> Ours | OpenNMT:
        if self.args.against == "plain":
            return self.plain
        peer = OpenNMT(self.workload, self.args.device)
        self.facts |= peer.versions()
        return peer

    def setup(self) -> dict[Side, Path]:
        sides = self.ours, self.other
        return {side: side.kept_model(self.search_steps, self.most_threads) for side in sides}

    def overhead(self) -> None:
        trained, chores = self.ours.train_to_keep(self.search_steps, self.most_threads)
        loop, usage = chores.pop(overhead.LOOP), trained.usage
        total = sum(chores.values())
        found = {
            "the whole command, s": usage.seconds,
            **{f"{chore}, s": seconds for chore, seconds in chores.items()},
            "logging and checkpoints, % of the whole command": 100 * total / usage.seconds,
            "those that recur, % of the training loop": 100 * (total - chores[overhead.ONCE]) / loop,
            "CPU time of W&B's processes, s": usage.helper_cpu_seconds,
            "peak memory with full validation and test, MB": usage.megabytes,
        }
        for name, value in found.items():
            self.figures.add(f"A run of {self.search_steps:,} steps: {name}", self.ours.name, value)

    def train(self) -> None:
        self.workload.training_only()
        add = self.figures.add
        for threads in self.args.threads:
            label = f"Training, {_threads(threads)}"
            speed = f"{label}: tokens/s over {self.args.steps:,} steps"
            for side in self._in_turn([self.other, self.ours]):
                trained = side.train(HOME / "scratch", self.args.steps, threads)
                usage = trained.usage
                add(speed, side.name, trained.tokens_per_second)
                add(
                    f"{label}: tokens/s over the first {EARLY_STEPS}",
                    side.name,
                    trained.early_tokens_per_second,
                )
                add(f"{label}: peak memory, MB", side.name, usage.megabytes)
                add(f"{label}: with helpers, MB", side.name, usage.megabytes + usage.helper_megabytes)
                add(f"{label}: start-up and finish, s", side.name, usage.seconds - trained.step_seconds)
            for name in self.figures.sides:
                seconds = EPOCHS * self.workload.epoch_tokens / self.figures.median(speed, name)
                add(f"{label}: {EPOCHS * self.workload.epoch_steps:,} steps, projected, s", name, seconds)

    def bahdanau(self) -> None:
        self.workload.training_only()
        side = Ours(self.ours.name, self.workload, self.args.device, overrides=["model/decoder=bahdanau"])
        for threads in self.args.threads:
            for _ in range(self.args.repeats):
                speed = side.train(HOME / "scratch", self.args.steps, threads).tokens_per_second
                self.figures.add(f"Training, {_threads(threads)}: tokens/s with bahdanau", side.name, speed)

    def search(self) -> None:
        models = self.setup()
        self._search(self.figures, models, beams=(1, 5))
        if self.other is not self.plain:
            bleu = self._test(self.plain, models[self.ours])
            self.figures.add("Beam 5: BLEU with SEQ2LAB_PLAIN=all", self.ours.name, bleu)

    def transformer(self) -> None:
        run_folder, peer = self.args.transformer, CTranslate2(self.args.device)
        model = run_folder / "model" if run_folder else self.ours.kept_transformer(self.most_threads)
        peer.convert(model)
        self.facts |= peer.versions()
        figures, batch_size, texts = self.transformer_figures, self.args.batch_size, {}
        options = {"beam_size": 5, "batch_size": batch_size, "split_sentences": False}
        for threads in self.args.threads:
            self._one_line(figures, {self.ours: model, peer: model}, threads)
            for side, precision in self._in_turn(self._entrants()):
                if side == peer.name:
                    found = peer.timed(model, self.sources, 5, batch_size, threads, precision)
                else:
                    more = "--model", model, "--options", json.dumps(options)
                    found = self._timed(side, precision, self.sources, threads, *more)
                texts[side, precision] = found["texts"]
                for name, value in _speeds(f"Transformer, {precision}", threads, found, self.references):
                    figures.add(name, side, value)
        for (side, precision), own in texts.items():
            same = sum(a == b for a, b in zip(own, texts[self.ours.name, "float32"], strict=True)) / len(own)
            figures.add(f"Transformer, {precision}: the same text as seq2lab's float32, %", side, 100 * same)

    def pretrained(self) -> None:
        news, peer = self.args.news, CTranslate2(self.args.device)
        pairs = (
            list(read_parallel(news))[::10]
            if news
            else list(zip(self.references, self.sources, strict=True))[::5]
        )
        sources, references = zip(*pairs[: self.args.sentences], strict=True)
        self.facts |= peer.versions() | {"transformers": version("transformers")}
        more = "--packages", peer.packages, "--converted", HOME / "t5-small"
        for threads in self.args.threads:
            for side, precision in self._in_turn([*self._entrants(), ("generate()", "float32")]):
                found = self._timed(side, precision, sources, threads, *more)
                speeds = _speeds(f"t5-small, {precision}", threads, found, references)
                for table, (name, value) in product(self.pretrained_figures.values(), speeds):
                    if side in table.sides and (precision == "float32" or peer.name in table.sides):
                        table.add(name, side, value)

    def _entrants(self) -> list[tuple[str, str]]:
        """Each side with each of its precisions. float32 is what the others are judged by."""
        pairs = product(dict.fromkeys(["float32", *self.args.precisions]), (self.ours.name, CTranslate2.name))
        return [
            (side, each) for each, side in pairs if side == self.ours.name or each in CTranslate2.precisions
        ]

    def _timed(
        self, side: str, precision: str, lines: Sequence[str], threads: int, *more: object
    ) -> dict[str, Any]:
        source, output = emptied(HOME / "scratch") / "source.json", HOME / "scratch" / "output.json"
        source.write_text(json.dumps(lines), encoding="utf-8")
        command = [sys.executable, TIMED_SEARCH, side, source, output, "--precision", precision, *more]
        run([*command, "--threads", threads, "--device", self.args.device], HOME / "search.log", threads, {})
        return json.loads(output.read_bytes())

    def _search(self, figures: Figures, models: dict[Side, Path], beams: Sequence[int]) -> None:
        tokenizer = SentencePieceTokenizer((models[self.ours] / "target.spm").read_bytes())
        for threads in self.args.threads:
            start_ups = self._one_line(figures, models, threads)
            for beam in beams:
                label = f"Beam {beam}, {_threads(threads)}"
                for side in self._in_turn(list(models)):
                    texts, usage = side.translate(
                        models[side], self.sources, beam, self.args.batch_size, threads
                    )
                    tokens = sum(len(row) + 1 for row in tokenizer.encode(texts))
                    net = usage.seconds - start_ups[side]
                    found = {
                        f"{label}: tokens/s, whole command": tokens / usage.seconds,
                        # With very few sentences, the noise in start-up can exceed the search.
                        **({f"{label}: tokens/s, net": tokens / net} if net > 0 else {}),
                        f"{label}: whole command, s": usage.seconds,
                        f"{label}: peak memory, MB": usage.megabytes,
                        f"Beam {beam}: tokens in a translation": tokens / len(self.sources),
                        f"Beam {beam}: BLEU": self._bleu(texts),
                    }
                    for name, value in found.items():
                        figures.add(name, side.name, value)

    def _one_line(self, figures: Figures, models: dict[Side, Path], threads: int) -> dict[Side, float]:
        label, ours, median = f"One line, {_threads(threads)}", self.ours.name, figures.median
        line, torch = f"{label}: s", f"{label}: `import torch` alone, s"
        for side in self._in_turn(list(models)):
            _, usage = side.translate(models[side], self.sources[:1], 5, self.args.batch_size, threads)
            figures.add(line, side.name, usage.seconds)
            if side is self.ours:
                usage = run([sys.executable, "-c", "import torch"], HOME / "import.log", threads, {})
                figures.add(torch, ours, usage.seconds)
        figures.add(f"{label}: beyond `import torch`, s", ours, median(line, ours) - median(torch, ours))
        return {side: median(line, side.name) for side in models}

    def full(self) -> None:
        steps = EPOCHS * self.workload.epoch_steps
        trained = self.other.train(HOME / "full", steps, self.most_threads)
        label = f"Training, {_threads(self.most_threads)}: {steps:,} steps"
        self.figures.add(f"{label}, measured, s", self.other.name, trained.step_seconds)
        self.figures.add(f"{label}, test BLEU", self.other.name, self._test(self.other, trained.model))

    def _in_turn(self, sides: Sequence[T]) -> Iterator[T]:
        """Every side once for each repeat, forwards and backwards, so that a drift in speed favours none."""
        for repeat in range(self.args.repeats):
            yield from reversed(sides) if repeat % 2 else sides

    def _test(self, side: Side, model: Path) -> float:
        return self._bleu(side.translate(model, self.sources, 5, self.args.batch_size, self.most_threads)[0])

    def _bleu(self, texts: list[str]) -> float:
        return sacrebleu.corpus_bleu(texts, [self.references]).score


def _speeds(
    label: str, threads: int, found: dict[str, Any], references: Sequence[str]
) -> list[tuple[str, float]]:
    return [
        (f"{label}, {_threads(threads)}: sentences/s", len(references) / found["seconds"]),
        (f"{label}, {_threads(threads)}: sentences a CPU second", len(references) / found["cpu_seconds"]),
        (f"{label}: BLEU", sacrebleu.corpus_bleu(found["texts"], [references]).score),
    ]


def _threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def _gpu() -> str:
    command = [sys.executable, "-c", "import torch; print(torch.cuda.get_device_name())"]
    found = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if found.returncode:
        raise UserError("torch finds no CUDA device. Leave out --device cuda.")
    return found.stdout.strip()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS_FOLDER", help="Multi30k's data/task1/raw")
    add("--only", nargs="+", choices=PARTS, default=PARTS[1:-1], metavar="PART")
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N", help="default: 1 2")
    add("--repeats", type=int, default=3, metavar="N", help="default: 3")
    add("--steps", type=int, default=300, metavar="N", help="of a timed training run; default: 300")
    add("--search-steps", type=int, metavar="N", help="that train the searching models; default: an epoch")
    add("--transformer", type=Path, metavar="RUN", help="default: it trains one, once")
    add(
        "--news",
        type=Path,
        nargs=2,
        metavar=("EN", "DE"),
        help="for `pretrained`, which takes every tenth line",
    )
    add("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS, help="default: all")
    add("--sentences", type=int, metavar="N", help="to translate; default: the whole test set")
    add("--batch-size", type=int, default=64, metavar="N", help="of the search, on both sides; default: 64")
    add("--against", choices=["peer", "plain"], default="peer", help="OpenNMT-py, or SEQ2LAB_PLAIN=all")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="cuda has never been run")
    add("--json", action="store_true", help="print JSON, with every sample, in place of the table")
    args = parser.parse_args()
    if min(args.steps, args.search_steps or 2) < 2 or min(args.repeats, *args.threads) < 1:
        parser.error("give at least two steps, one repeat and one thread")
    if "full" in args.only and args.against != "peer":
        parser.error("the part `full` trains OpenNMT-py, so leave out --against plain")
    return args


def main() -> None:
    args = parse_arguments()
    benchmark = Benchmark(args)
    for part in PARTS:
        if part in args.only:
            getattr(benchmark, part)()
    found = {"figures": benchmark.figures, "transformer": benchmark.transformer_figures}
    found |= {f"pretrained, {side}": figures for side, figures in benchmark.pretrained_figures.items()}
    if found := {name: figures for name, figures in found.items() if figures.samples}:
        rows = {name: figures.rows() for name, figures in found.items()}
        report = json.dumps(
            {"machine": benchmark.facts, "options": vars(args), **rows}, indent=2, default=str
        )
        (HOME / "speed.json").write_text(report + "\n", encoding="utf-8")
        tables = [figures.table() for figures in found.values()]
        print(report if args.json else "\n".join([describe(benchmark.facts), *tables, NOTES]))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
