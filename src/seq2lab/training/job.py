"""One run as the command line asks for it, in plain values."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    config: dict[str, Any]  # resolved
    folder: str
    name: str  # for W&B
    group: str | None = None  # the multirun that it is part of
    resuming: bool = False
