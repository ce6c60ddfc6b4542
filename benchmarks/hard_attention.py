"""Train `experiment=wu2019` and Yoyodyne's hard monotonic LSTM of the same sizes, in turn, on one thread.

    python benchmarks/hard_attention.py TRAIN.tsv VALID.tsv    # rows of a lemma, a form and its tags

Each is run as a whole command for one epoch and for more, so that the difference is training alone.
"""

import argparse
import json
import sys
from importlib.metadata import version
from pathlib import Path

from measure import describe, machine, markdown, progress, run
from venvs import PIP, install
from workload import HOME, emptied

RELEASE = "0.5.27"
# What it imports. Its own list has torchaudio and torchvision, which it does not use.
NEEDS = "lightning<2.7", "jsonargparse[signatures]==4.45.0", "maxwell", "omegaconf", "rich", "wandb"
SIZE, BATCH_SIZE, DROPOUT = 128, 20, 0.4  # the recipe's
TAG_SIZE = 32  # Yoyodyne joins the tags' vector to each source state. Its default, 512, is far slower.


def ours(train: Path, valid: Path, epochs: int) -> list[object]:
    return [
        *(sys.executable, "-m", "seq2lab", "train", "experiment=wu2019", "data.features_column=3"),
        *(f"data.train={train}", f"data.valid={valid}", f"data.test={valid}", "logger=csv"),
        *(f"trainer.max_epochs={epochs}", "trainer.val_check_interval=1000000", "validation.maps=0"),
        *("trainer.accelerator=cpu", "search.beam_size=1", f"hydra.run.dir={emptied(HOME / 'hard') / 'run'}"),
    ]


def theirs(train: Path, valid: Path, epochs: int) -> list[object]:
    programs = install(
        "yoyodyne",
        [*PIP, f"torch=={version('torch').partition('+')[0]}", *NEEDS],
        [*PIP, "--no-deps", f"yoyodyne=={RELEASE}"],
    )
    folder, shared = emptied(HOME / "hard"), {"embedding_size": SIZE, "dropout": DROPOUT}
    model = {
        "enforce_monotonic": True,
        "embedding_size": SIZE,
        "decoder_hidden_size": SIZE,
        "decoder_dropout": DROPOUT,
        "source_encoder": _part("models.modules.LSTMEncoder", hidden_size=SIZE // 2, **shared),
        "features_encoder": _part("models.modules.LinearEncoder", output_size=TAG_SIZE, **shared),
    }
    files = {"model_dir": str(folder), "train": str(train), "val": str(valid)}
    config = {
        "model": _part("models.HardAttentionLSTMModel", **model),
        "data": files | {"features_col": 3, "batch_size": BATCH_SIZE},
        "trainer": {
            "max_epochs": epochs,
            "limit_val_batches": 0,
            "gradient_clip_val": 1.0,
            "accelerator": "cpu",
            "enable_progress_bar": False,
            "logger": {"class_path": "lightning.pytorch.loggers.CSVLogger"},
        },
    }
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return [programs / "yoyodyne", "fit", "--config", folder / "config.json"]


def _part(name: str, **settings: object) -> dict[str, object]:
    return {"class_path": f"yoyodyne.{name}", "init_args": settings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs=2, metavar="F")
    parser.add_argument("--epochs", type=int, default=10, help="that are timed")
    args = parser.parse_args()
    facts, seconds = machine(), {}
    for name, command in (("seq2lab", ours), (f"Yoyodyne {RELEASE}", theirs)):
        times = []
        for epochs in (1, 1, 1 + args.epochs):  # the first fills the caches
            progress(f"{name}: {epochs} epochs")
            words = command(*(each.resolve() for each in args.files), epochs)
            times.append(run(words, HOME / f"hard-{command.__name__}.log", 1, {}).seconds)
        seconds[name] = (times[2] - times[1]) / args.epochs
    rows = [[name, f"{each:.2f}", f"{each / seconds['seq2lab']:.2f}"] for name, each in seconds.items()]
    print(describe(facts), markdown(["Toolkit", "Seconds an epoch", "Relative"], rows), sep="\n")


if __name__ == "__main__":
    main()
