"""OpenNMT-py in a venv of its own, run through onmt_train and onmt_translate.

It gets text that is already cut into seq2lab's pieces, and it never validates, so it pays for neither.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from measure import Usage, progress, run
from sentencepiece import SentencePieceProcessor
from venvs import PIP, install
from workload import EARLY_STEPS, HOME, Trained, Workload, emptied, read_lines, write_lines

from seq2lab.data.lines import clean
from seq2lab.data.tokenizer import SPECIAL_IDS, Tokenizer

RELEASE = "3.5.1"
# What it imports. It is installed without its own list, which would hold torch to an old version.
NEEDS = (
    *("spacy", "fasttext-wheel", "pyonmttok", "configargparse", "rapidfuzz", "pyahocorasick"),
    *("ctranslate2", "tensorboard", "six", "sacrebleu", "pyyaml"),
)
VARIABLES = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}  # its checkpoints are pickles
SETTINGS = {
    "encoder_type": "brnn",
    "rnn_type": "LSTM",
    "layers": 1,
    "hidden_size": 256,
    "word_vec_size": 256,
    "global_attention": "mlp",
    "input_feed": 1,
    "dropout": [0.2],
    "label_smoothing": 0.1,
    "optim": "adam",
    "learning_rate": 0.002,
    "learning_rate_decay": 0.5,
    "max_grad_norm": 1.0,
    "normalization": "tokens",
    "batch_size": 64,
    "batch_type": "sents",
    "bucket_size": 29000,
    "num_workers": 0,
    "seed": 1,
    "save_checkpoint_steps": 0,  # only at the end
    "report_every": 1,  # a longer report rounds its count of tokens
}


class OpenNMT:
    name = "OpenNMT-py"

    def __init__(self, workload: Workload, device: str) -> None:
        self.bin = install(
            "venv",
            [*PIP, f"torch=={version('torch').partition('+')[0]}", *NEEDS],
            [*PIP, "--no-deps", f"OpenNMT-py=={RELEASE}"],
            # This compiles the modules that it uses, so that no timed run has to.
            ["-c", "import onmt.bin.train, onmt.bin.translate, torch._dynamo"],
        )
        self.workload = workload
        self.on_gpu = device == "cuda"
        self.data = emptied(HOME / "pieces")
        corpus = workload.corpus
        for side, tokenizer, sentences in (
            ("src", corpus.source_tokenizer, corpus.train_source),
            ("tgt", corpus.target_tokenizer, corpus.train_target),
        ):
            # The whole vocabulary, used or not, so that both output layers have the same size.
            write_lines(self.data / f"vocab.{side}", _pieces(tokenizer)[SPECIAL_IDS:])
            rows = (sentences[row].tolist() for row in range(len(sentences)))
            write_lines(self.data / f"train.{side}", _spelt(tokenizer, rows))

    def versions(self) -> dict[str, str]:
        [torch] = self.bin.parent.glob("lib/*/site-packages/torch-*.dist-info")
        return {self.name: f"{RELEASE} on {torch.stem}"}

    def train(self, folder: Path, steps: int, threads: int) -> Trained:
        config, log = emptied(folder) / "config.yaml", folder / "train.log"
        config.write_text(json.dumps(self._config(folder, steps)), encoding="utf-8")
        usage = run([self.bin / "onmt_train", "-config", config], log, threads, VARIABLES)
        start, ends, tokens = _read_log(log, steps)

        def speed(count: int) -> float:
            # Before its first step it reads and sorts a whole epoch. The other steps bear only their share
            # of that, since a long run does it once an epoch.
            share = min(1.0, (count - 1) / self.workload.epoch_steps)
            return sum(tokens[1:count]) / (ends[count - 1] - ends[0] + share * (ends[0] - start))

        model = (folder / f"model_step_{steps}.pt").rename(folder / "model.pt")
        return Trained(model, speed(steps), speed(min(steps, EARLY_STEPS)), ends[-1] - start, usage)

    def _config(self, folder: Path, steps: int) -> dict[str, Any]:
        files = {f"path_{side}": str(self.data / f"train.{side}") for side in ("src", "tgt")}
        return {
            **SETTINGS,
            **{f"{side}_vocab": str(self.data / f"vocab.{side}") for side in ("src", "tgt")},
            **({"world_size": 1, "gpu_ranks": [0]} if self.on_gpu else {}),
            "data": {"corpus": files},
            "save_model": str(folder / "model"),
            "train_steps": steps,
            # The rate is halved for each of the last three tenths.
            "start_decay_steps": steps * 7 // 10,
            "decay_steps": max(1, steps // 10),
        }

    def kept_model(self, steps: int, threads: int) -> Path:
        folder = self.workload.model_folder("opennmt", [RELEASE, SETTINGS, steps])
        if not (folder / "model.pt").exists():
            progress(f"Training {self.name}'s model for {steps:,} steps, once")
            self.train(folder, steps, threads)
        return folder / "model.pt"

    def translate(
        self, model: Path, lines: list[str], beam: int, batch_size: int, threads: int
    ) -> tuple[list[str], Usage]:
        folder, corpus = emptied(HOME / "scratch"), self.workload.corpus
        rows = corpus.source_tokenizer.encode([clean(line) for line in lines])
        source = write_lines(folder / "source", _spelt(corpus.source_tokenizer, rows))
        command = [self.bin / "onmt_translate", "-model", model, "-src", source, "-output", folder / "output"]
        command += ["-beam_size", beam, "-batch_size", batch_size, "-length_penalty", "avg"]
        command += ["-gpu", 0 if self.on_gpu else -1]
        usage = run(command, folder / "translate.log", threads, VARIABLES)
        to_id = SentencePieceProcessor(model_proto=corpus.target_tokenizer.model).piece_to_id
        found = [[to_id(piece) for piece in line.split()] for line in read_lines(folder / "output")]
        return corpus.target_tokenizer.decode(found), usage


def _pieces(tokenizer: Tokenizer) -> list[str]:
    return SentencePieceProcessor(model_proto=tokenizer.model).id_to_piece(list(range(len(tokenizer))))


def _spelt(tokenizer: Tokenizer, rows: Iterable[Sequence[int]]) -> list[str]:
    pieces = _pieces(tokenizer)
    return [" ".join(pieces[token] for token in row) for row in rows]


def _read_log(log: Path, steps: int) -> tuple[float, list[float], list[int]]:
    """When the training loop began, when each step ended, and each step's target tokens with their ends."""
    text = log.read_text(encoding="utf-8")
    starts = re.findall(r"^\[(.+) INFO\] Start training loop", text, re.MULTILINE)
    reports = re.findall(r"^\[(.+) INFO\] Step .* bsz: *\d+/ *(\d+)/", text, re.MULTILINE)
    if len(starts) != 1 or len(reports) != steps:
        raise RuntimeError(f"{log} does not report {steps} steps.")
    stamps = [*starts, *(stamp for stamp, _ in reports)]
    start, *ends = (datetime.strptime(stamp, "%Y-%m-%d %H:%M:%S,%f").timestamp() for stamp in stamps)
    return start, ends, [int(tokens) for _, tokens in reports]
