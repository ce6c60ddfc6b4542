"""Small networks and short runs for the tests."""

import json

import torch

from seq2lab.cli.main import main
from seq2lab.data.batching import pad
from seq2lab.data.tokenizer import SPECIAL_IDS
from seq2lab.models.build import build_network

# Overrides that make a run on the phrasebook take about a second.
TINY_DATA = ["data.train_size=300", "data.held_out_size=5"]
TINY_RUN = [
    "model.hidden_size=16",
    "trainer.max_steps=4",
    "trainer.batch_size=8",
    "trainer.accelerator=cpu",
    "search.beam_size=2",
    "validation.maps=0",
    "logger=csv",
]


def train(folder, *overrides, data=TINY_DATA):
    """Run `seq2lab train` in this process, and return the run's folder. Later overrides win."""
    chosen = {override.partition("=")[0]: override for override in [*data, *TINY_RUN, *overrides]}
    main(["train", *chosen.values(), f"hydra.run.dir={folder}"])
    return folder


def result(folder):
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def network(
    encoder="bilstm",
    attention="concat",
    decoder="bahdanau",
    *,
    vocab=12,
    size=8,
    seed=0,
    model=None,
    **options,
):
    """A random network on the plain path, in evaluation mode. `options` are the decoder's."""
    torch.manual_seed(seed)
    has_hidden_layer = attention in ("concat", "local", "coverage")
    spec = {
        "encoder": {"name": encoder, "hidden_size": size},
        "attention": {"name": attention} | ({"hidden_size": size} if has_hidden_layer else {}),
        "decoder": {"name": decoder, "hidden_size": size, **options},
        "embedding_size": size,
    }
    return build_network(spec | (model or {}), vocab, vocab).eval()


def sentences(lengths, vocab=12, seed=0):
    """Random rows of ordinary tokens, ended and padded."""
    generator = torch.Generator().manual_seed(seed)
    rows = [torch.randint(SPECIAL_IDS, vocab, (length,), generator=generator).tolist() for length in lengths]
    return torch.from_numpy(pad(rows))
