"""One run as the command line asks for it, in plain values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seq2lab.runs.folder import RunFolder
from seq2lab.runs.typed import Typed


@dataclass(frozen=True)
class Job:
    """A run that is to be trained."""

    config: dict[str, Any]  # resolved
    folder: str
    name: str  # for W&B
    group: str | None = None  # the multirun that it is part of
    typed: Typed | None = None
    resuming: bool = False
    continues: bool = False  # a sweep has started this process, and continues the job if it stops
    is_trusted: bool = False  # the user vouches for its folder
    why_alone: str = ""  # the refusal of several processes, where it cannot have them

    @property
    def run_folder(self) -> RunFolder:
        return RunFolder(Path(self.folder))
