"""Lightning's W&B logger, with the steps of metrics.csv, and without sending a user's own text unasked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsFloat

from lightning.pytorch import loggers

from seq2lab.tracking import Position, SampleTable
from seq2lab.tracking.privacy import public_config
from seq2lab.tracking.wandb_run import WandbRun
from seq2lab.tracking.wandb_session import STEP, images, table


class WandbLogger(loggers.WandbLogger):
    """Writes to `run`, which its owner finishes after the test. Only `experiment` is not filtered."""

    name = version = ""  # Lightning puts a user's checkpoints and profiles in save_dir/name/version

    def __init__(self, run: WandbRun, position: Position) -> None:
        super().__init__(save_dir=run.folder.path.absolute())
        self.run, self.position = run, position

    @property
    def experiment(self) -> Any:
        return self.run.session.run or loggers.logger.DummyLogger().experiment

    def log_hyperparams(self, params: Any) -> None:
        whole = dict(params if isinstance(params, Mapping) else vars(params))
        self.run.write(
            lambda run: run.config.update(whole, allow_val_change=True), public_config(whole) != whole
        )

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
