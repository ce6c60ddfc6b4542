"""Time and peak memory of preparing synthetic corpora of growing size, on Linux or macOS.

Usage: python benchmarks/scale.py [PAIRS ...]
"""

import os
import resource
import sys
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from seq2lab.data.corpora import Files
from seq2lab.data.prepare import prepare
from seq2lab.data.tokenizer import TokenizerSettings

WORDS = 100_000
BLOCK = 10_000


def write_side(path: Path, pairs: int, letters: str) -> None:
    """Sentences of 5 to 30 made-up words with Zipf's frequencies. Both sides draw the same word numbers."""
    rng = np.random.default_rng(0)
    spellings = (rng.integers(26, size=size) for size in rng.integers(2, 10, WORDS))
    words = np.array(["".join(letters[i] for i in spelling) for spelling in spellings], dtype=object)
    weights = 1 / np.arange(1, WORDS + 1)
    with path.open("w", encoding="utf-8") as file:
        for start in range(0, pairs, BLOCK):
            lengths = rng.integers(5, 31, min(BLOCK, pairs - start))
            text = rng.choice(words, lengths.sum(), p=weights / weights.sum())
            file.writelines(" ".join(row) + ".\n" for row in np.split(text, lengths.cumsum()[:-1]))


def measure(prefix: Path, label: str) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    prepare(Files(train=str(prefix), source_lang="en", target_lang="fr"), TokenizerSettings("unigram"))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{label}: {wall:.1f} s, {cpu:.1f} s of CPU, peak {peak / 1e6:.0f} MB", flush=True)


def main() -> None:
    for pairs in [int(argument) for argument in sys.argv[1:]] or [200_000, 2_000_000]:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["SEQ2LAB_CACHE"] = folder
            prefix = Path(folder) / "corpus"
            write_side(prefix.with_suffix(".en"), pairs, "abcdefghijklmnopqrstuvwxyz")
            write_side(prefix.with_suffix(".fr"), pairs, "zyxévutsrqponmlàjihgfedcba")
            for run in ("first", "cached"):
                # A process for each run, so that each has its own peak.
                job = get_context("spawn").Process(target=measure, args=(prefix, f"{pairs:,} pairs, {run}"))
                job.start()
                job.join()


if __name__ == "__main__":
    main()
