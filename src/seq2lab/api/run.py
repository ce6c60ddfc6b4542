"""A run's folder, as `seq2lab.train` returns it."""

import json
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seq2lab.errors import UserError
from seq2lab.runs.folder import RunFolder
from seq2lab.runs.result import read_result

if TYPE_CHECKING:
    from seq2lab.api.translator import Translator


class Run:
    """`Run(FOLDER)` opens an earlier run. It serves wherever a folder's path does."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def __fspath__(self) -> str:
        return str(self.folder)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def config(self) -> dict[str, Any]:
        """Every setting, as in config.yaml."""
        return RunFolder(self.folder).read_config()

    @property
    def result(self) -> dict[str, Any]:
        """What result.json holds, as in `run.result["test"]["bleu"]`."""
        if not (folder := RunFolder(self.folder)).is_finished:
            raise UserError(f"{self.folder} holds no finished run. Check the path, or resume the run.")
        read_result(folder)  # refuses a damaged file
        return json.loads(folder.result.read_bytes())

    def translator(self, device: str | None = None) -> "Translator":
        """The run's best model."""
        from seq2lab.api.translator import Translator

        return Translator.load(self.folder, device)

    def describe(self) -> str:
        """The command, versions and settings that a reader needs to repeat the run."""
        from seq2lab.config.description import describe

        return describe(RunFolder(self.folder))
