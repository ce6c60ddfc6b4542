"""The mean of a run's last few snapshots: one model, often better than any of them."""

from collections.abc import Sequence
from pathlib import Path

import torch

from seq2lab.core.progress import progress
from seq2lab.errors import UserError
from seq2lab.inference.folder import model_folder
from seq2lab.inference.store import CodeChanged, Model, load_model
from seq2lab.settings import Count, check


def find_snapshots(run: Path, last: int | None = None) -> list[Path]:
    """The `last` snapshots of a run folder, oldest first; by default all that it has kept."""
    model_folder(run)
    snapshots = sorted((run / "snapshots").glob("step-*.safetensors"))
    if not snapshots:
        raise UserError(
            f"{run} has no snapshots. Name a run's own folder, trained with validation.snapshots above 0."
        )
    if last is None:
        return snapshots
    if check(last, Count, "The number of snapshots") > len(snapshots):
        raise UserError(
            f"{run} has {len(snapshots)} snapshots, not {last}. "
            "Ask for fewer, or train with a higher validation.snapshots."
        )
    return snapshots[-last:]


@torch.no_grad()
def average(run: Path, snapshots: Sequence[Path]) -> Model:
    """The run's model, with each weight the mean of its values in `snapshots`."""
    model = load_model(run)
    sums = [torch.zeros_like(weight, dtype=torch.float64) for weight in model.network.parameters()]
    for snapshot in progress(snapshots, "Averaging", unit="snapshots"):
        try:
            weights = load_model(run, snapshot).network.parameters()
        except CodeChanged:
            raise UserError(f"{snapshot} is from before the run's code changed. Move it away.") from None
        except UserError:
            raise UserError(f"{snapshot} is damaged, or is from another run. Move it away.") from None
        for total, weight in zip(sums, weights, strict=True):
            total += weight
    for weight, total in zip(model.network.parameters(), sums, strict=True):
        weight.copy_(total / len(snapshots))
    return model
