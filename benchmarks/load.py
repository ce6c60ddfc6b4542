"""Training speed beside busy programs, with the default threads and with one.

"Always spinning" is the default threads as OpenMP would run them by itself.

example:
  python benchmarks/load.py multi30k/data/task1/raw --busy 0 3
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil
from measure import describe, machine, markdown, progress
from ours import Ours
from workload import HOME, Workload


@contextmanager
def busy_programs(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("corpus", type=Path, metavar="CORPUS_FOLDER", help="Multi30k's data/task1/raw")
    add("--busy", type=int, nargs="+", default=[0, 1, 3], metavar="N", help="default: 0 1 3")
    add("--steps", type=int, default=60, metavar="N", help="default: 60")
    add("--rounds", type=int, default=3, metavar="N", help="default: 3")
    args = parser.parse_args()

    facts, workload, cores = machine(), Workload(args.corpus), psutil.cpu_count(logical=False)
    workload.training_only()
    ours, spinning = Ours("seq2lab", workload, "cpu"), Ours("seq2lab", workload, "cpu")
    spinning.variables["GOMP_SPINCOUNT"] = "300000"
    variants = {"One thread": (ours, 1), "Default": (ours, cores), "Always spinning": (spinning, cores)}
    rows = []
    for busy in args.busy:
        speeds: dict[str, list[float]] = {name: [] for name in variants}
        for number in range(args.rounds):
            progress(f"Beside {busy} busy programs, round {number + 1}")
            for name, (side, threads) in variants.items():
                steps = args.steps // 10 + 1 if busy and side is spinning else args.steps  # it is that slow
                with busy_programs(busy):
                    speeds[name].append(side.train(HOME / "scratch", steps, threads).tokens_per_second)
        rows.append([str(busy), *(f"{median(each):,.0f}" for each in speeds.values())])
    print(describe(facts), "Target tokens/s\n", markdown(["Busy programs", *variants], rows), sep="\n")


if __name__ == "__main__":
    main()
