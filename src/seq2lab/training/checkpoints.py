"""last.ckpt: written whole or not at all, read without running code, and made ready for Lightning."""

import io
import pickle
import warnings
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from seq2lab.core.atomic import remove, write_atomically
from seq2lab.errors import UserError

FORMAT = 2
_PARTS = {"seq2lab", "global_step", "state_dict", "optimizer_states", "callbacks", "loops"}
_UNREADABLE = (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError, ValueError, LookupError)


@dataclass(frozen=True)
class Facts:
    """What a checkpoint records of its run. One that an earlier release did not record is None."""

    release: str | None
    model_code: str | None  # the name of the run's code
    name: str  # in W&B, as is the group
    group: str | None
    corpus_hash: str
    tokenizers: list[bytes]
    max_source_tokens: int | None
    group_references: bool | str
    network: dict[str, Any]
    backbone: str | None  # its digest
    seed: int
    optimizer: str | dict[str, Any]
    scheduler: str | dict[str, Any]
    pairs_per_step: int | str
    total_steps: int
    epoch_limits: list[float | None]
    stopping: list[Any] | None  # all the settings that can end the run
    select_by: str
    validation_sources: int | None  # the most that a validation searches


@dataclass(frozen=True)
class Checkpoint:
    """A last.ckpt that has been checked and migrated."""

    content: dict[str, Any]  # for Lightning to restore
    step: int
    facts: Facts
    metrics: str  # the text of metrics.csv
    has_ended: bool | None  # whether it was written at the end of training, if it says


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch writes these checksums, but does not read them
                raise ValueError
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch has several for a foreign file
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            version = checkpoint["seq2lab"]["format"]
        if version in (1, FORMAT) and not checkpoint.keys() >= _PARTS:
            raise ValueError
        if version == 1:
            checkpoint, version = _from_format_1(checkpoint), FORMAT
    except (*_UNREADABLE, TypeError):
        raise UserError(
            f"{path} is damaged, or is not a seq2lab checkpoint. Restore it from a copy, "
            f"or start a new run from the best model with init_from={path.parent}"
        ) from None
    if version != FORMAT:
        raise UserError(f"{path} has format {version!r}, and this seq2lab reads {FORMAT}. Upgrade seq2lab.")
    saved = checkpoint["seq2lab"]
    facts = Facts(**{each.name: saved.get(each.name) for each in fields(Facts)})
    step, metrics = checkpoint["global_step"], saved.get("metrics", "")
    return Checkpoint(checkpoint, step, facts, metrics, saved.get("has_ended"))


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target, where Lightning's way through the temporary folder is not always atomic.

    Asked to load, it gives the `restored` checkpoint, which has been checked and migrated.
    """

    def __init__(self, restored: dict[str, Any], folders: list[Path]) -> None:
        super().__init__()
        self.restored = restored
        self.folders = folders  # in which it may delete

    def load_checkpoint(self, *_: Any, **__: Any) -> dict[str, Any]:
        return self.restored

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        for owner, state in checkpoint.get("callbacks", {}).items():
            refuse_unless_plain(state, owner)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(Path(path), _as_bytes(checkpoint))

    def remove_checkpoint(self, path: Any) -> None:
        """ModelCheckpoint restores the paths that it deletes from a checkpoint, which may be a stranger's."""
        if any(Path(path).parent.resolve().is_relative_to(folder.resolve()) for folder in self.folders):
            remove(Path(path))


def refuse_unless_plain(state: Any, owner: str) -> None:
    """A checkpoint is read with `weights_only`, so a state that holds other objects could never resume."""
    try:
        torch.load(io.BytesIO(_as_bytes(state)), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError):
        raise UserError(
            f"A run cannot resume with {owner}, whose state_dict holds more than tensors, numbers, "
            "strings, lists and dicts. Convert its other values, such as NumPy's."
        ) from None


def _as_bytes(value: Any) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def _from_format_1(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had two callbacks for all jobs, and no scheduler, since the module set the rate."""
    meter, validation = checkpoint["callbacks"]["Meter"], checkpoint["callbacks"]["Validation"]
    window, best = meter["window"], validation["best"]
    checkpoint["callbacks"] = {
        "TrainingLoss": {
            "sums": {"loss": window["loss"], "nll": window["surprise"]},
            "tokens": window["tokens"],
        },
        "Throughput": {
            "seconds": meter["seconds"],
            "tokens": meter["tokens"],
            "at_last_row": (window["start"], meter["tokens"] - window["tokens"]),
        },
        "BestModel": {"score": best["bleu"], "loss": best["loss"], "step": best["step"]},
        "Patience": {"lowest_loss": validation["lowest_loss"], "waited": validation["stale"]},
    }
    checkpoint["lr_schedulers"] = [{"last_epoch": checkpoint["global_step"]}]
    columns = (
        "step,epoch,train_seconds,train/loss,train/perplexity,train/learning_rate,train/gradient_norm,"
        "train/tokens_per_second,val/loss,val/perplexity,val/bleu,val/chrf,val/best_bleu\n"
    )
    checkpoint["seq2lab"] |= {"format": FORMAT, "metrics": columns + "".join(meter["rows"])}
    checkpoint["seq2lab"] |= {"optimizer": "adamw", "scheduler": "linear", "epoch_limits": [None, None]}
    checkpoint["seq2lab"] |= {"select_by": "bleu", "group_references": False}
    return checkpoint
