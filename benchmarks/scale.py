"""Time and peak memory of a run's first 100 steps on synthetic mixtures of growing size, on Linux or macOS.

Usage: python benchmarks/scale.py [PAIRS ...]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import describe, machine, run

SHARES = (0.5, 0.25, 0.15, 0.07, 0.03)  # of the pairs, in each corpus
TRAIN = (
    "train data=mixture data.source_lang=en data.target_lang=fr data.temperature=5 trainer.max_steps=100 "
    "search.beam_size=1 search.max_length=5 logger=csv "
    "+data.for_each.train=part-{name} +data.for_each.tags={name}"
)
WORDS = 100_000
BLOCK = 10_000


def write_side(path: Path, pairs: int, letters: str, seed: int) -> None:
    """Sentences of 5 to 30 made-up words with Zipf's frequencies. Both sides draw the same word numbers."""
    rng = np.random.default_rng(0)
    spellings = (rng.integers(26, size=size) for size in rng.integers(2, 10, WORDS))
    words = np.array(["".join(letters[i] for i in spelling) for spelling in spellings], dtype=object)
    weights = 1 / np.arange(1, WORDS + 1)
    rng = np.random.default_rng([1, seed])
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, pairs, BLOCK):
            lengths = rng.integers(5, 31, min(BLOCK, pairs - start))
            text = rng.choice(words, lengths.sum(), p=weights / weights.sum())
            file.writelines(" ".join(row) + ".\n" for row in np.split(text, lengths.cumsum()[:-1]))


def main() -> None:
    print(describe(machine()))
    for pairs in [int(argument) for argument in sys.argv[1:]] or [2_000_000, 20_000_000]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for seed, share in enumerate(SHARES):
                write_side(folder / f"part-{seed}.en", int(share * pairs), "abcdefghijklmnopqrstuvwxyz", seed)
                write_side(folder / f"part-{seed}.fr", int(share * pairs), "zyxévutsrqponmlàjihgfedcba", seed)
            for label in ("first", "cached"):
                own = [f"data.root={folder}", f"hydra.run.dir={folder / label}"]
                command = [sys.executable, "-m", "seq2lab", *TRAIN.split(), *own]
                usage = run(command, folder / "log", 1, {"SEQ2LAB_CACHE": str(folder / "cache")})
                figures = f"{usage.seconds:.0f} s, {usage.cpu_seconds:.0f} s of CPU, {usage.megabytes:.0f} MB"
                print(f"{pairs:,} pairs, {label}: {figures}", flush=True)


if __name__ == "__main__":
    main()
