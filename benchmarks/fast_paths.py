"""The gain of each fast path: how much longer the reference workload takes with only that one off.

All variants do the same batches in every round, in shuffled order. A gain is the median, over the rounds,
of a variant's time over the default's. Fast paths overlap, so their gains do not multiply to that of all.
Names that are joined by commas are turned off together.
Without --model it uses the model that speed.py keeps, and trains it if it is missing.

example:
  python benchmarks/fast_paths.py multi30k/data/task1/raw --only loss lstm,encoder,dropout
"""

import argparse
import json
import os
import random
import sys
import time
from pathlib import Path
from statistics import median

import torch
from measure import describe, machine, markdown
from ours import Ours
from tqdm import trange
from training_step import TrainingStep
from workload import Workload

from seq2lab.accelerate import speed_up
from seq2lab.core.fast_paths import FAST_PATHS
from seq2lab.data.batching import BatchPlan, StepSize, pad
from seq2lab.data.notices import Notices
from seq2lab.errors import UserError
from seq2lab.inference.translator import Translator

DEFAULT, AGAIN = "default", "none (the noise)"
TRAINING_BATCHES = 4
BATCH_SIZE = 64  # of the search, as in speed.py

Gains = dict[str, dict[str, list[float]]]


class Variant:
    """The model without one fast path, and the batches that it is timed on."""

    def __init__(self, name: str, workload: Workload, model: Path) -> None:
        self.plain = os.environ["SEQ2LAB_PLAIN"] = "" if name in (DEFAULT, AGAIN) else name
        corpus, config = workload.corpus, workload.config
        self.translator = Translator.load(model, "cpu")
        self.step = TrainingStep(self.translator.model.network, config)
        sides = corpus.train_source, corpus.train_target
        plan = BatchPlan(
            sides[0].lengths, sides[1].lengths, StepSize(config["trainer"]["batch_size"]), config["seed"]
        )
        self.batches = [
            [torch.from_numpy(pad([side[row] for row in plan.batch(step)])) for side in sides]
            for step in range(TRAINING_BATCHES)
        ]
        # A batch of shorter and one of longer sentences, each as even as in a search of the whole set.
        texts = [pair.source for pair in corpus.test]
        texts.sort(key=lambda text: len(corpus.source_tokenizer.encode([text])[0]))
        starts = (len(texts) * quarter // 4 - BATCH_SIZE // 2 for quarter in (1, 3))
        self.texts = [text for start in starts for text in texts[start : start + BATCH_SIZE]]

    def seconds(self) -> dict[str, float]:
        os.environ["SEQ2LAB_PLAIN"] = self.plain  # some are chosen at each call, not when building
        start = time.perf_counter()
        for batch in self.batches:
            self.step(*batch)
        middle = time.perf_counter()
        self.translator.model.network.eval()
        self.translator.search(self.texts, beam_size=5, batch_size=BATCH_SIZE, notices=Notices())
        return {"training": middle - start, "beam 5": time.perf_counter() - middle}


def gains(names: list[str], workload: Workload, model: Path, rounds: int) -> Gains:
    """For each name and task, the gain in every round, in percent."""
    variants = {name: Variant(name, workload, model) for name in (DEFAULT, *names)}
    found: Gains = {name: {} for name in names}
    order, dice = [DEFAULT, *names], random.Random(0)
    for number in trange(1 + rounds, unit="round", leave=False, disable=None):
        dice.shuffle(order)
        seconds = {name: variants[name].seconds() for name in order}
        if number == 0:  # it has filled the caches
            continue
        for name in names:
            for task, default in seconds[DEFAULT].items():
                found[name].setdefault(task, []).append(100 * (seconds[name][task] / default - 1))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    # `collector` acts while a command starts, which is not timed here.
    add, names = parser.add_argument, [name for name in (*FAST_PATHS, "all") if name != "collector"]
    add("corpus", type=Path, metavar="CORPUS_FOLDER", help="Multi30k's data/task1/raw")
    add("--only", nargs="+", metavar="NAME", help=f"of {', '.join(names)}; default: those in use")
    add("--model", type=Path, metavar="RUN", help="another model of Multi30k, such as a Transformer")
    add("--rounds", type=int, default=7, metavar="N", help="default: 7")
    add("--threads", type=int, default=1, metavar="N", help="default: 1")
    add("--search-steps", type=int, metavar="N", help="that train the model; default: an epoch")
    add("--json", action="store_true", help="print JSON, with every round, in place of the table")
    args = parser.parse_args()
    if min(args.rounds, args.threads) < 1:
        parser.error("give at least one round and one thread")
    if unknown := set(",".join(args.only or names).split(",")) - set(names):
        parser.error(f"--only cannot name {', '.join(unknown)}")

    facts = machine() | {"threads": args.threads}
    workload = Workload(args.corpus)
    steps = args.search_steps or workload.epoch_steps
    model = args.model or Ours("seq2lab", workload, "cpu").kept_model(steps, args.threads)
    torch.set_num_threads(args.threads)
    in_use = [*speed_up(Translator.load(model, "cpu").model.network), "adamw", "all"]
    chosen = args.only or [name for name in names if name in in_use]
    found = gains([*dict.fromkeys(chosen), AGAIN], workload, model, args.rounds)
    if args.json:
        print(json.dumps({"machine": facts, "gains_in_percent": found}, indent=2))
        return
    rows = [
        [name, *(f"{median(each):+.1f}% ({min(each):+.0f} to {max(each):+.0f})" for each in tasks.values())]
        for name, tasks in found.items()
    ]
    print(describe(facts), markdown(["Gain: median (least to most)", "Training", "Beam 5"], rows), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
