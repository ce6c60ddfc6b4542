"""A Weights & Biases run that can neither stop, delay nor disturb training.

This file says what is logged. `privacy.py` says what of it may be uploaded unasked, `wandb_delivery.py` gets
it there, and `wandb_worker.py` is the only part of it that imports the library.
"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml

from seq2lab.runs.folder import RunFolder
from seq2lab.runs.wandb_identity import identity_for, write_identity
from seq2lab.tracking import SampleTable
from seq2lab.tracking.privacy import Privacy, public_config, public_scores
from seq2lab.tracking.wandb_delivery import Delivery
from seq2lab.tracking.wandb_labels import agent_labels, variant
from seq2lab.tracking.wandb_worker import STEP

logger = logging.getLogger(__name__)

FINISH_SECONDS = 30.0
LENGTHS = "by_length"


@dataclass(frozen=True)
class WandbSettings:
    """The config's `logger` section."""

    entity: str | None = None
    project: str | None = None
    group: str | None = None
    tags: list[str] | str = field(default_factory=list)
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"


def _warn(problem: str) -> None:
    logger.warning("%s\nThis does not affect training, and metrics.csv has every figure.", problem)


class WandbRun:
    """The W&B run of the run folder `folder`. A later one on the same folder continues it.

    Only `finish` waits. No error of W&B's is raised: `on_failure` is told of the first, in words for the
    user. `privacy` is for a W&B run that is about other runs, as a comparison is.
    """

    def __init__(
        self,
        settings: WandbSettings,
        *,
        folder: Path,
        name: str,
        config: dict[str, Any],
        default_group: str | None,
        tags: Sequence[str] = (),
        job_type: str | None = None,
        privacy: Privacy | None = None,
        on_failure: Callable[[str], None] = _warn,
    ) -> None:
        self._privacy = privacy or Privacy({folder: config})
        self._latest: dict[str, float] = {}
        self._delivery: Delivery | None = None
        if settings.mode == "disabled":
            logger.info("W&B is disabled.")
            return
        files = folder.resolve() / "wandb"
        try:
            stored = agent_labels() | identity_for(RunFolder(folder), settings.entity, settings.project)
            write_identity(RunFolder(folder), stored)  # before W&B starts, in case the job is killed
        except (OSError, ValueError, yaml.YAMLError) as error:
            on_failure(f"W&B could not start ({error}).")
            return
        identity = {key: stored[key] for key in ("id", "entity", "project", "name", "group") if key in stored}
        own_tags = settings.tags.split(",") if isinstance(settings.tags, str) else settings.tags
        chosen_group = settings.group or os.environ.get("WANDB_RUN_GROUP") or identity.get("group")

        def options(rename: Callable[[str], str], config: dict[str, Any]) -> dict[str, Any]:
            shown = rename(identity.get("name", name))
            group = chosen_group or (default_group and rename(default_group))
            # W&B refuses a longer tag or group, and with it the whole run.
            return identity | {
                "dir": str(files.parent),
                "name": shown[:128],
                "config": {"variant": job_type or variant(shown)} | config,
                "group": group and group[:128],
                "job_type": job_type,
                "tags": [tag.strip()[:64] for tag in [*own_tags, *tags] if tag.strip()],
            }

        whole, public = options(str, config), options(self._privacy.name, public_config(config))
        how = "run" if job_type else "set logger.mode=online, or after training run"
        notice = f"Your own text, pictures and paths stay on this machine. To send them to W&B too, {how}:"
        self._delivery = Delivery(files, settings.mode, whole, public, notice, on_failure)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        values = {key: float(value) for key, value in metrics.items()} | {STEP: step}
        self._latest |= values
        self.send("row", private=False, values=values)

    def log_samples(self, step: int, samples: SampleTable, maps: Sequence[tuple[Path, str]]) -> None:
        """`maps` are PNG files with their captions."""
        rows = [
            [{"image": str(cell.resolve())} if isinstance(cell, Path) else cell for cell in row]
            for row in samples.rows
        ]
        # A row of their own: they may be private, and a table that the service refuses loses its whole row.
        tables = {"val/samples": (list(samples.columns), rows)} if rows else {}
        images = {"val/attention": [(str(path.resolve()), caption) for path, caption in maps]} if maps else {}
        if tables or images:
            private = not self._privacy.text_is_public
            self.send("row", private=private, values={STEP: step}, tables=tables, images=images)

    def log_lengths(self, metric: str, side: str, points: Sequence[tuple[float, float]]) -> None:
        """The test score by the length of a `side`. In the summary, a later result replaces it."""
        columns = (f"{side}_length", f"test_{metric}")
        self.send("summary", private=False, tables={LENGTHS: (columns, list(points))})

    def send(self, kind: str, *, private: bool, **content: Any) -> None:
        """Hand plain values to one of the worker's `WRITERS`. What is private is uploaded only on request."""
        if self._delivery:
            self._delivery.send(kind, private, content)

    def finish(
        self, summary: Mapping[str, float | str], exit_code: int, seconds: float | None = None
    ) -> None:
        """Close the run, waiting at most `seconds` for the upload."""
        values = {key: value if isinstance(value, str) else float(value) for key, value in summary.items()}
        public = public_scores(values)
        if whole_set := {key: value for key, value in public.items() if key.startswith("valid/")}:
            self.send("row", private=False, values=whole_set)  # a sweep's agent reads its score from a row
        self.send("summary", private=False, values=self._latest | public)
        if values != public:
            self.send("summary", private=True, values=values)
        delivery, self._delivery = self._delivery, None
        if delivery:
            delivery.finish(exit_code, seconds or FINISH_SECONDS)
