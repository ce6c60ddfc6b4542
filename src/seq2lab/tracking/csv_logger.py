"""metrics.csv, which every run writes, whatever its other logger."""

import csv
import io
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from seq2lab.atomic import write_atomically
from seq2lab.locks import refuse_if_lease_lost
from seq2lab.tracking import Position

log = logging.getLogger(__name__)


class MetricsFile(Logger):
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
