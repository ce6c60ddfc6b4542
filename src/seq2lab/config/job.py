"""One run as the command line asks for it, in plain values."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Job:
    """A run that is to be trained."""

    config: dict[str, Any]  # resolved
    folder: str
    name: str  # for W&B
    group: str | None = None  # the multirun that it is part of
    resuming: bool = False
    continues: bool = False  # a sweep has started this process, and continues the job if it stops
    is_trusted: bool = False  # the user vouches for its folder

    def on(self, devices: int, nodes: int) -> "Job":
        trainer = self.config["trainer"] | {"devices": devices, "num_nodes": nodes}
        return replace(self, config=self.config | {"trainer": trainer})
