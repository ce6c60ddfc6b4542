"""seq2lab, run through train.py and `seq2lab translate`."""

import csv
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from measure import Usage, progress, run
from workload import CHECKOUT, EARLY_STEPS, HOME, Trained, Workload, emptied, read_lines, write_lines

TRANSFORMER = [
    *("experiment=multi30k", "model/encoder=transformer", "model/decoder=transformer"),
    *("model.hidden_size=128", "model.dropout=0.1", "trainer.max_epochs=9"),
    *("optimizer.weight_decay=0.1", "optimizer.decay_share=0.8"),
]


class Ours:
    def __init__(
        self, name: str, workload: Workload, device: str, plain: str = "", overrides: Sequence[str] = ()
    ) -> None:
        self.name = name
        self.workload = workload
        self.device = device
        self.variables = {"SEQ2LAB_PLAIN": plain}
        self.overrides = overrides

    def train(self, folder: Path, steps: int, threads: int) -> Trained:
        """A run that is only timed, on the copy of the corpus that `Workload.training_only` has made."""
        return self._train([CHECKOUT / "train.py"], HOME / "corpus", folder, steps, threads)

    def train_to_keep(self, steps: int, threads: int) -> tuple[Trained, dict[str, float]]:
        """A whole run, and the seconds that overhead.py found it to spend on each of its chores."""
        progress(f"Training seq2lab's model for {steps:,} steps")
        folder = self._kept(steps)
        script = [Path(__file__).with_name("overhead.py"), folder / "overhead.json"]
        trained = self._train(script, self.workload.root, folder, steps, threads)
        return trained, json.loads((folder / "overhead.json").read_bytes())

    def kept_model(self, steps: int, threads: int) -> Path:
        if not (self._kept(steps) / "overhead.json").exists():
            self.train_to_keep(steps, threads)
        return self._kept(steps) / "run" / "model"

    def kept_transformer(self, threads: int) -> Path:
        folder = self.workload.model_folder("transformer", " ".join(TRANSFORMER))
        if not (folder / "run" / "result.json").exists():
            progress("Training a Transformer, once")
            command = [sys.executable, CHECKOUT / "train.py", *TRANSFORMER, f"data.root={self.workload.root}"]
            command += [f"hydra.run.dir={emptied(folder) / 'run'}", f"trainer.accelerator={self.device}"]
            run([*command, "logger=csv"], folder / "train.log", threads, self.variables)
        return folder / "run" / "model"

    def _kept(self, steps: int) -> Path:
        sections = [self.workload.config[name] for name in ("model", "loss", "optimizer", "trainer")]
        return self.workload.model_folder("seq2lab", [sections, steps])

    def _train(self, script: list[Path], root: Path, folder: Path, steps: int, threads: int) -> Trained:
        run_folder = emptied(folder) / "run"
        overrides = [
            "experiment=reference",
            f"data.root={root}",
            f"hydra.run.dir={run_folder}",
            "logger.mode=offline",
            f"trainer.accelerator={self.device}",
            f"trainer.max_steps={steps}",
            # Once an epoch, as in a run of full length. Left alone, a short run validates five times.
            f"trainer.val_check_interval={self.workload.epoch_steps}",
            f"trainer.log_every_n_steps={min(steps, EARLY_STEPS)}",
            *self.overrides,
        ]
        usage = run([sys.executable, *script, *overrides], folder / "train.log", threads, self.variables)
        result = json.loads((run_folder / "result.json").read_bytes())
        with (run_folder / "metrics.csv").open(encoding="utf-8") as file:
            early = float(next(csv.DictReader(file))["train/tokens_per_second"])
        return Trained(
            run_folder / "model", result["tokens_per_second"], early, result["train_seconds"], usage
        )

    def translate(
        self, model: Path, lines: list[str], beam: int, batch_size: int, threads: int
    ) -> tuple[list[str], Usage]:
        folder = emptied(HOME / "scratch")
        command = [sys.executable, "-m", "seq2lab", "translate", model, "--device", self.device]
        command += ["--input", write_lines(folder / "source", lines), "--output", folder / "output"]
        command += ["--beam-size", beam, "--batch-size", batch_size, "--no-split-sentences"]
        usage = run(command, folder / "translate.log", threads, self.variables)
        return read_lines(folder / "output"), usage
