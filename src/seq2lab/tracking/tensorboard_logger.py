"""Lightning's TensorBoard logger, with the steps of metrics.csv, and with samples and attention maps."""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path

from lightning.pytorch import loggers
from matplotlib.image import imread

from seq2lab.errors import UserError
from seq2lab.tracking import Position, SampleTable


class TensorBoardLogger(loggers.TensorBoardLogger):
    """Writes to `folder`. TensorBoard hides what an interrupted start logged after `first_step`."""

    def __init__(self, folder: Path, position: Position, first_step: int) -> None:
        try:
            super().__init__(folder, name="", version="", default_hp_metric=False, purge_step=first_step + 1)
        except ModuleNotFoundError:
            raise UserError(
                "logger=tensorboard needs TensorBoard. Install it: pip install tensorboard"
            ) from None
        self.position = position

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {**metrics, **self.position()}
        super().log_metrics(row, int(row.pop("step")))

    def log_samples(self, samples: SampleTable, maps: Sequence[tuple[Path, str]]) -> None:
        step = int(self.position()["step"])
        pictures = {f"val/attention/{number}": path for number, (path, _) in enumerate(maps, 1)}
        texts = []
        for number, (source, references, output) in enumerate(samples.rows, 1):
            if isinstance(source, Path):  # a text cannot hold a picture, and so names it
                pictures[f"val/pictures/{number}"] = source
                source = f"val/pictures/{number}"
            cells = zip(samples.columns, (source, references, output), strict=True)
            texts.append(
                "\n".join(f"{column}: {line}" for column, cell in cells for line in cell.split("\n"))
            )
        for name, path in pictures.items():
            self.experiment.add_image(name, imread(path)[..., :3], step, dataformats="HWC")
        if texts:  # TensorBoard reads Markdown, but not inside <pre>
            text = html.escape("\n\n".join(texts))
            self.experiment.add_text("val/samples", f"<pre>{text}</pre>", step)
