"""What a user waits for: each command, search, task and interface, on a small and a large input.

Every time is that of a whole command, start-up included. CORPUS is the folder of Multi30k's raw files, from
which all texts are made. A model that MODELS lacks is trained there first, briefly. It downloads t5-small.

example:
  python benchmarks/waits.py multi30k/data/task1/raw runs/waits
"""

import argparse
import asyncio
import gzip
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import aiohttp
import psutil
from measure import describe, machine, markdown, progress, run, thread_variables

DE_EN = "data.source_lang=de data.target_lang=en"
MULTI30K = "experiment=multi30k data.root={corpus} model.hidden_size=128"
BRIEFLY = "trainer.max_steps=300 trainer.val_check_interval=150"
MODELS = {
    "multi30k": f"{MULTI30K} trainer.max_epochs=3",
    "transformer": f"{MULTI30K} trainer.max_epochs=7 model/encoder=transformer model/decoder=transformer",
    "summarisation": f"task=summarisation data.train=documents.tsv data.held_out_size=20 {BRIEFLY} "
    "model.hidden_size=64 tokenizer.vocab_size=2000 trainer.batch_tokens=300",
    "transduction": f"task=transduction data.train=words.tsv data.held_out_size=100 {BRIEFLY}",
    "captioning": f"task=captioning data.train_size=1000 data.held_out_size=200 {BRIEFLY}",
    "mixture": f"data=mixture model.hidden_size=128 {BRIEFLY} "
    + " ".join(
        f"+data.corpora.{code}.{setting}"
        for code in ("en", "fr")
        for setting in (
            "train=train",
            "valid=valid",
            "source_lang=de",
            f"target_lang={code}",
            f"tags=[{code}]",
        )
    ),
}
T5 = "hf:google-t5/t5-small --source-lang en --target-lang de"
PYTHON = "import seq2lab, sys; seq2lab.Translator.load(sys.argv[1]).translate(list(open(sys.argv[2])))"
CLIENTS, ROUNDS = (16, 64), 3


class Case(NamedTuple):
    """In the `command`, {n} stands for the input's size, and {NAME} for a model."""

    command: str
    large: int
    unit: str = "lines"
    small: int = 1


TRANSLATE, PAIRS = "translate {multi30k} --input {n}.de", "--input {n}.de --reference {n}.en"
TRAIN = f"train data=files data.train=train data.valid=valid data.held_out_size=20 {DE_EN} logger=csv"
CASES = {
    "`translate`, beam 5": Case(TRANSLATE, 1000),
    "`--search greedy`": Case(f"{TRANSLATE} --search greedy", 1000),
    "`--search sample`": Case(f"{TRANSLATE} --search sample", 1000),
    "`--search mbr`": Case(f"{TRANSLATE} --search mbr", 100),
    "`--search exact`": Case(f"{TRANSLATE} --search exact --length-penalty 0", 100),
    "`--glossary`": Case(f"{TRANSLATE} --glossary glossary.tsv", 1000),
    "`--require`": Case(f"{TRANSLATE} --require {{n}}.phrases", 1000),
    "One unbroken line": Case("translate {multi30k} --input {n}.line", 10_000, "characters", 2500),
    "A Transformer": Case("translate {transformer} --input {n}.de", 1000),
    "`--precision bf16`": Case("translate {transformer} --input {n}.de --precision bf16", 1000),
    "`--precision int8`": Case("translate {transformer} --input {n}.de --precision int8", 1000),
    "t5-small": Case(f"translate {T5} --input {{n}}.en", 50),
    "t5-small, `int8`": Case(f"translate {T5} --input {{n}}.en --precision int8", 50),
    "A mixture": Case("translate {mixture} --input {n}.de --tags fr", 1000),
    "Summarisation": Case("translate {summarisation} --input {n}.documents", 100, "documents"),
    "Transduction": Case("translate {transduction} --input {n}.words", 1000, "words"),
    "`caption`": Case("caption {captioning} {n}.pictures", 200, "pictures"),
    "`caption`, one PNG": Case("caption {captioning} {n}.png", 119, "megapixels"),
    "Python's `translate`": Case(f"-c {shlex.quote(PYTHON)} {{multi30k}} {{n}}.de", 1000),
    "`evaluate`": Case(f"evaluate {{multi30k}} {PAIRS}", 1000),
    "`score`": Case(f"score {{multi30k}} {PAIRS}", 1000),
    "`align`": Case(f"align {{multi30k}} {PAIRS}", 1000),
    "`align`, t5-small": Case(f"align {T5} --input {{n}}.en --reference {{n}}.de", 50),
    "`explain`": Case("explain {multi30k} --input {n}.de --html page.html", 20),
    "`diagnose`": Case(f"diagnose {{multi30k}} {PAIRS}", 20),
    "`probe`": Case("probe {multi30k} --input {n}.de", 50),
    "`train`": Case(f"{TRAIN} trainer.max_steps={{n}} hydra.run.dir=run-{{n}}", 100, "steps"),
    "`corpus`": Case("corpus {n} --source-lang de --target-lang en", 29_000, "pairs"),
    "`compare`": Case("compare {multi30k} {transformer}", 2, "runs", 2),
    "`average`": Case("average {transduction} --last {n} --output mean-{n}", 2, "snapshots"),
    "`describe`": Case("describe {multi30k}", 1, "run"),
}
START_UP = {
    "`import torch`": ("-c 'import torch'", 0),
    "`translate --help`": ("translate --help", 0),
    "A mistyped path in `train`": (f"train data=files data.train=absent.tsv {DE_EN}", 1),
}


def write_inputs(corpus: Path) -> None:
    """Into the working directory. A document is twelve captions, and its summary the first two."""

    def read(name: str) -> list[str]:
        text = gzip.decompress((corpus / f"{name}.gz").read_bytes()).decode()
        return text.replace("\t", " ").rstrip("\n").split("\n")

    def write(name: str, lines: list[str]) -> None:
        Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    train = {code: read(f"train.{code}") for code in ("de", "en", "fr")}
    texts = {code: read(f"test_2016_flickr.{code}") + train[code] for code in train}
    for code, lines in train.items():
        write(f"train.{code}", lines[:10_000])
        write(f"valid.{code}", read(f"val.{code}")[:100])
    starts = range(0, len(texts["en"]) - 12, 12)
    documents = [[" ".join(texts["en"][start : start + size]) for size in (12, 2)] for start in starts]
    words = list(dict.fromkeys(re.findall(r"\w{3,}", " ".join(texts["de"]))))
    write("documents.tsv", list(map("\t".join, documents[100:])))
    write("words.tsv", [f"{word}\t{word.upper()}" for word in words[1000:]])
    write("glossary.tsv", ["Mann\tguy", "Frau\tlady", "Hund\thound", "Straße\troad", "Kind\tkid"])
    texts |= {"documents": [each[0] for each in documents], "words": words}
    texts["phrases"] = [max(re.findall(r"\w+", line), key=len) for line in texts["en"][:1000]]
    unbroken = " ".join(line.rstrip(".") for line in texts["de"][:1000])
    for size in {size for case in CASES.values() for size in (case.small, case.large)}:
        write(f"{size}.line", [unbroken[:size]])
        for ending, lines in texts.items():
            write(f"{size}.{ending}", lines[:size])


def draw_pictures(models: Path) -> None:
    """Scenes of shapes, and one of them enlarged. The large one is kept, since it takes long to save."""
    from PIL import Image

    from seq2lab.data.datasets.shapes import write_scenes

    for count in (1, 200):
        [first, *_] = write_scenes(Path(f"{count}.pictures"), 1, count, 0)["train"]
    for megapixels in (1, 119):
        if not (path := models / f"{megapixels}.png").exists():
            side = int(megapixels**0.5 * 1000)
            Image.open(first.source).resize((side, side)).save(path, compress_level=1)
        Path(path.name).symlink_to(path)


class Clock:
    """Runs commands in the working directory, and trains the models that they name."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.paths = {"corpus": args.corpus} | {name: args.models / name for name in MODELS}

    def words(self, command: str, size: int = 0) -> list[str]:
        for name in re.findall(r"{(\w+)}", command):
            if name in MODELS and not (self.paths[name] / "result.json").exists():
                progress(f"Training the model {name}, once")
                self.time(
                    f"train {MODELS[name]} logger=csv hydra.run.dir={shlex.quote(str(self.paths[name]))}"
                )
        words = [word.format(n=size, **self.paths) for word in shlex.split(command)]
        return [sys.executable, *([] if words[0] == "-c" else ["-m", "seq2lab"]), *words]

    def time(self, command: str, size: int = 0, code: int = 0) -> tuple[float, float]:
        """Its seconds and its peak in megabytes."""
        cache = {"SEQ2LAB_CACHE": str(Path("cache").absolute())} if "data.train=" in command else {}
        usage = run(self.words(command, size), self.args.models / "last.log", self.args.threads, cache, code)
        return usage.cpu_seconds if self.args.cpu_time else usage.seconds, usage.megabytes


async def send(address: str, token: str, lines: list[str], clients: int) -> list[str]:
    """Each client sends one sentence, waits for the answer, and sends the next."""
    waiting, outputs = iter(enumerate(lines)), [""] * len(lines)

    async def client() -> None:
        headers = {"Authorization": f"Bearer {token}"}
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:
            for index, line in waiting:
                async with session.post(f"{address}translate", json={"texts": [line]}) as response:
                    [outputs[index]] = (await response.json())["translations"]

    await asyncio.gather(*(client() for _ in range(clients)))
    return outputs


def time_server(clock: Clock) -> tuple[list[list[str]], list[str]]:
    """Rows of the table, and the server's speed beside that of translate, in rounds that take turns."""
    lines, command = Path("1000.de").read_text(encoding="utf-8").splitlines(), f"{TRANSLATE} --output out"
    variables = os.environ | thread_variables(clock.args.threads)
    serve = clock.words("serve {multi30k} --port 0")
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env=variables) as server:
        process = psutil.Process(server.pid)

        def now() -> float:
            is_cpu = clock.args.cpu_time
            return sum(process.cpu_times()[:2]) + time.process_time() if is_cpu else time.perf_counter()

        def serve_lines(count: int, clients: int) -> float:
            start, outputs = now(), asyncio.run(send(address, token, lines[:count], clients))
            seconds, expected = now() - start, Path("out").read_text(encoding="utf-8").splitlines()
            if sum(map(str.__eq__, outputs, expected)) < 0.99 * count:
                sys.exit("The server's translations are not those of translate.")
            return seconds

        def one_round() -> list[float]:
            start_up, whole = (clock.time(command, size)[0] for size in (1, 1000))
            one = serve_lines(1, 1)  # first, since the server waits a moment for a crowd to come back
            return [whole - start_up, *(serve_lines(1000, each) for each in CLIENTS), one]

        try:
            [(address, token)] = re.findall(r"(http://\S+/)\?token=(\S+)", server.stdout.readline())
            alone, *served, one = medians(one_round)
            megabytes = process.memory_info().rss / 1e6
        finally:
            server.terminate()
    rows, ratios = [], []
    for clients, seconds in zip(CLIENTS, served, strict=True):
        figures = [f"{one:.2f}", "1,000 requests", f"{seconds:.1f}", f"{megabytes:,.0f}"]
        rows.append([f"`serve`, once started, {clients} clients", "1", *figures])
        ratios.append(f"With {clients} clients the server has {alone / seconds:.2f} of translate's speed.")
    return rows, ratios


def time_start_up(clock: Clock) -> list[str]:
    found = medians(lambda: [clock.time(command, code=code)[0] for command, code in START_UP.values()])
    return [
        f"{name} takes {seconds:.2f} s, {seconds / found[0]:.2f} of the time of `import torch`."
        for name, seconds in zip(START_UP, found, strict=True)
    ][1:]


def medians(measure: Callable[[], list[float]]) -> list[float]:
    return [median(each) for each in zip(*(measure() for _ in range(ROUNDS)), strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("corpus", "models"):
        parser.add_argument(name, type=lambda text: Path(text).absolute(), metavar=name.upper())
    parser.add_argument("--only", default="", metavar="REGEX", help="of the rows' names, serve or start-up")
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("--cpu-time", action="store_true", help="in place of the clock's, for a busy machine")
    args = parser.parse_args()
    facts = machine() | {
        "threads": args.threads,
        "time": "the processor's" if args.cpu_time else "the clock's",
    }
    args.models.mkdir(parents=True, exist_ok=True)
    clock, rows, ratios = Clock(args), [], []
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs(args.corpus)
        # In a process of its own, since a command's peak memory starts at that of this one.
        with ProcessPoolExecutor(1) as other:
            other.submit(draw_pictures, args.models).result()
        for name, (command, large, unit, small) in CASES.items():
            if re.search(args.only, name):
                found = {size: clock.time(command, size) for size in dict.fromkeys((small, large))}
                (seconds, megabytes), first = found[large], [f"{small:,}", f"{found[small][0]:.1f}"]
                last = [f"{large:,} {unit}", f"{seconds:.1f}", f"{megabytes:,.0f}"]
                rows.append([name, *(first if small < large else ["", ""]), *last])
                progress("  ".join(rows[-1]))
        if re.search(args.only, "serve"):
            served, ratios = time_server(clock)
            rows += served
        if re.search(args.only, "start-up"):
            ratios += time_start_up(clock)
    table = markdown(["Work", "Small", "Seconds", "Large", "Seconds", "MB"], rows)
    print(describe(facts), table, *ratios, sep="\n")


if __name__ == "__main__":
    main()
