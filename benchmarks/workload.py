"""The reference workload: its settings as conf/ gives them, and its corpus. This does not import torch."""

import hashlib
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import hydra
import numpy as np
from measure import Usage
from omegaconf import OmegaConf

from seq2lab.data.datasets.catalogue import Multi30k
from seq2lab.data.datasets.multi30k import PREFIXES
from seq2lab.data.prepare import Prepared, prepare
from seq2lab.data.tokenizer import TokenizerSettings

CHECKOUT = Path(__file__).resolve().parents[1]
HOME = CHECKOUT / ".bench"
FEW = 16  # validation and test pairs of a run that is only timed
EARLY_STEPS = 50  # whose speed is shown apart, as that of a short run


@dataclass(frozen=True)
class Trained:
    model: Path
    tokens_per_second: float  # real target tokens, each sentence's end token among them
    early_tokens_per_second: float
    step_seconds: float  # from the start of the first step to the end of the last
    usage: Usage


def reference_config() -> dict[str, Any]:
    with hydra.initialize_config_dir(str(CHECKOUT / "conf"), version_base="1.3"):
        config = hydra.compose("config", ["experiment=reference"])
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True))


class Workload:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().resolve()
        self.config = reference_config()
        self.corpus = self._prepare(self.root)
        pairs = len(self.corpus.train_target)
        self.epoch_steps = math.ceil(pairs / self.config["trainer"]["batch_size"])
        self.epoch_tokens = int(self.corpus.train_target.lengths.sum()) + pairs

    def _prepare(self, root: Path) -> Prepared:
        return prepare(self._files(root), TokenizerSettings(**self.config["tokenizer"]))

    def _files(self, root: Path) -> Multi30k:
        data = {name: value for name, value in self.config["data"].items() if name != "name"}
        data["root"] = str(root)
        return Multi30k(**data)

    def training_only(self) -> Path:
        """A copy of the corpus with next to no validation or test set, already in the cache.

        Every seq2lab run validates and tests, which would take longer than the steps that are timed.
        """
        folder, files = emptied(HOME / "corpus"), self._files(self.root)
        for path in files.files()["train"]:
            shutil.copyfile(path, folder / path.name)
        for split, pairs in (("valid", self.corpus.valid), ("test", self.corpus.test)):
            prefix, few = PREFIXES[split], pairs[:FEW]
            write_lines(folder / f"{prefix}.{files.source_lang}", [pair.source for pair in few])
            write_lines(folder / f"{prefix}.{files.target_lang}", [pair.target for pair in few])
        if not np.array_equal(self._prepare(folder).train_target.tokens, self.corpus.train_target.tokens):
            raise RuntimeError("The copy of the corpus was cut into other pieces than the original.")
        return folder

    def model_folder(self, side: str, settings: object) -> Path:
        """Where a model is kept that was trained on these pieces with these `settings`."""
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for sentences in (self.corpus.train_source, self.corpus.train_target):
            digest.update(sentences.tokens.tobytes())
        return HOME / "models" / f"{side}-{digest.hexdigest()[:12]}"


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def write_lines(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def read_lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").split("\n")[:-1]
