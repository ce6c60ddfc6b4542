"""`seq2lab serve` beside `seq2lab translate`: the same sentences, sent by many clients at once.

python benchmarks/serving.py RUN sentences.txt
"""

import argparse
import asyncio
import re
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import psutil

SEQ2LAB = [sys.executable, "-m", "seq2lab"]


def translated(run: Path, lines: list[str]) -> tuple[list[str], float]:
    start = time.perf_counter()
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run([*SEQ2LAB, "translate", run], input=text.encode(), capture_output=True, check=True)
    return done.stdout.decode().splitlines(), time.perf_counter() - start


async def served(
    address: str, token: str, lines: list[str], clients: int, size: int
) -> tuple[list[str], float]:
    """Each client sends `size` sentences, waits for the answer, and sends the next."""
    starts, outputs = iter(range(0, len(lines), size)), [""] * len(lines)

    async def client() -> None:
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"}, raise_for_status=True
        ) as session:
            for first in starts:
                body = {"texts": lines[first : first + size]}
                async with session.post(f"{address}translate", json=body) as response:
                    outputs[first : first + size] = (await response.json())["translations"]

    start = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    return outputs, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[1, 1, 1, 8, 125], help="of a request, by round"
    )
    args = parser.parse_args()
    lines = args.sentences.read_text(encoding="utf-8").splitlines()
    (expected, whole), (_, start_up) = translated(args.run, lines), translated(args.run, lines[:1])
    print(f"translate: {whole:.2f} s, of which start-up {start_up:.2f} s")
    with subprocess.Popen(
        [*SEQ2LAB, "serve", args.run, "--port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            [(address, token)] = re.findall(r"(http://\S+/)\?token=(\S+)", server.stdout.readline())
            for size in args.sizes:
                outputs, seconds = asyncio.run(served(address, token, lines, args.clients, size))
                same = sum(ours == theirs for ours, theirs in zip(outputs, expected, strict=True))
                memory = psutil.Process(server.pid).memory_info().rss / 1e6
                print(
                    f"{size:>4} a request: {seconds:.2f} s, {same:,} of {len(lines):,} equal, {memory:.0f} MB"
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
