"""Lightning's loggers for a run: metrics.csv, which every run writes, W&B and TensorBoard."""

import csv
import html
import io
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

from lightning.pytorch import loggers
from lightning.pytorch.utilities import rank_zero_only
from matplotlib.image import imread

from seq2lab.core.atomic import write_atomically
from seq2lab.core.locks import refuse_if_lease_lost
from seq2lab.errors import UserError
from seq2lab.tracking.privacy import public_config
from seq2lab.tracking.wandb_run import WandbRun
from seq2lab.tracking.wandb_session import STEP, images, table

log = logging.getLogger(__name__)

# Gives a run's finished optimizer steps, epochs and seconds of training, as `step`, `epoch` and
# `train_seconds`. Our loggers label each row with these; Lightning's own step is one lower.
Position = Callable[[], dict[str, float]]


class SampleTable(NamedTuple):
    """Rows of a source, its references and the model's output. A picture is the path of a small PNG file."""

    columns: tuple[str, str, str]
    rows: Sequence[tuple[str | Path, str, str]]


class MetricsFile(loggers.Logger):
    """Writes each row at once, and adds a column for each new name.

    Unlike Lightning's CSVLogger it can go back to a checkpoint's `text`, so a resumed run repeats no row.
    """

    name = version = ""  # Lightning puts a user's checkpoints and profiles in save_dir/name/version

    def __init__(self, path: Path, position: Position, columns: Sequence[str], text: str = "") -> None:
        super().__init__()
        self.path, self.position = path, position
        earlier = csv.DictReader(io.StringIO(text))
        self.columns = list(earlier.fieldnames or columns)
        self.rows: list[dict[str, str]] = list(earlier)
        self._is_behind = False  # the file lacks some of the rows

    @property
    def save_dir(self) -> str:
        return str(self.path.parent.absolute())

    def log_hyperparams(self, params: Any, *_: Any, **__: Any) -> None:
        """They are in config.yaml."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = {name: f"{value:.6g}" for name, value in {**metrics, **self.position()}.items()}
        self.rows.append(row | {"step": str(self.position()["step"])})
        new_columns = [name for name in row if name not in self.columns]
        self.columns += new_columns
        refuse_if_lease_lost()
        try:
            if new_columns or self._is_behind:
                self.path.open("a", encoding="utf-8").close()  # fails at once, unlike a rename
                self.rewrite()
            else:
                with self.path.open("a", encoding="utf-8", newline="") as file:
                    file.write(self._lines(self.rows[-1:]))
            self._is_behind = False
        except PermissionError:  # on Windows, a spreadsheet locks the file that it shows
            if not self._is_behind:
                log.warning("%s is locked. Close it; it catches up at the next row, or on resume.", self.path)
            self._is_behind = True

    @rank_zero_only
    def rewrite(self) -> None:
        write_atomically(self.path, self.text())

    def text(self) -> str:
        return self._lines([{name: name for name in self.columns}, *self.rows])

    def _lines(self, rows: Iterable[dict[str, str]]) -> str:
        buffer = io.StringIO()
        csv.DictWriter(buffer, self.columns, lineterminator="\n").writerows(rows)
        return buffer.getvalue()


class WandbLogger(loggers.WandbLogger):
    """Writes to `run`, which its owner finishes. Only `experiment` can send a user's own text unasked."""

    name = version = ""  # Lightning puts a user's checkpoints and profiles in save_dir/name/version

    def __init__(self, run: WandbRun, position: Position) -> None:
        super().__init__(save_dir=run.folder.path.absolute())
        self.run, self.position = run, position

    @property
    def experiment(self) -> Any:
        return self.run.session.run or loggers.logger.DummyLogger().experiment

    def log_hyperparams(self, params: Any) -> None:
        whole = dict(params if isinstance(params, Mapping) else vars(params))
        private = public_config(whole) != whole
        self.run.write(lambda run: run.config.update(whole, allow_val_change=True), private)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """`log_image`, `log_table` and their like also end here, with values that are no numbers."""
        position = self.position()
        now = int(position.pop("step"))
        numbers = {key: float(value) for key, value in metrics.items() if isinstance(value, SupportsFloat)}
        if "val/loss" in numbers:  # the dashboard shows this for every run, beside the validation curves
            numbers.setdefault("val/share_of_set", 1.0)
        if numbers:
            self.run.log(numbers | position | {STEP: now})
        if media := {key: value for key, value in metrics.items() if key not in numbers}:
            media[STEP] = now if step is None else step
            self.run.write(lambda run: run.log(media), private=not self.run.privacy.text_is_public)

    def log_samples(self, samples: SampleTable, maps: Sequence[tuple[Path, str]]) -> None:
        """In rows of their own, since a table that the service refuses loses its whole row."""
        step, private = {STEP: self.position()["step"]}, not self.run.privacy.text_is_public
        if samples.rows:
            self.run.write(lambda run: run.log({"val/samples": table(*samples)} | step), private)
        if maps:
            self.run.write(lambda run: run.log({"val/attention": images(maps)} | step), private)


class TensorBoardLogger(loggers.TensorBoardLogger):
    """Writes to `folder`. TensorBoard hides what an interrupted start logged after `first_step`."""

    def __init__(self, folder: Path, position: Position, first_step: int) -> None:
        try:
            super().__init__(folder, name="", version="", default_hp_metric=False, purge_step=first_step + 1)
        except ModuleNotFoundError:
            raise UserError("logger=tensorboard needs TensorBoard. Run: pip install tensorboard") from None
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
            texts.append("\n".join(f"{name}: {line}" for name, cell in cells for line in cell.split("\n")))
        for name, path in pictures.items():
            self.experiment.add_image(name, imread(path)[..., :3], step, dataformats="HWC")
        if texts:  # TensorBoard reads Markdown, but not inside <pre>
            text = html.escape("\n\n".join(texts))
            self.experiment.add_text("val/samples", f"<pre>{text}</pre>", step)
