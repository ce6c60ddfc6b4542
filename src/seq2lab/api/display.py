"""Plots and pages that a notebook shows when they are a cell's last value."""

import html
import io
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from seq2lab.core.atomic import write_atomically
from seq2lab.errors import UserError
from seq2lab.runs.outputs import check_output

PAGE_HEIGHT = 900  # pixels

Png = tuple[bytes, dict[str, int]]


@dataclass(frozen=True)
class Page:
    """A whole HTML page. A notebook shows it in a frame, from which it cannot reach the notebook."""

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        _save(path, self.html)

    def _repr_html_(self) -> str:
        style = f"width: 100%; height: {PAGE_HEIGHT}px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


@dataclass(frozen=True)
class Findings(Page):
    """A page, with its verdict and the `record` that the command prints as JSON."""

    verdict: str
    record: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Plot:
    """A plot's files, by their endings."""

    files: dict[str, bytes] = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        if (kind := Path(path).suffix[1:].lower()) not in self.files:
            raise UserError(f"Give the file one of these endings: {', '.join(self.files)}.")
        _save(path, self.files[kind])

    def _repr_png_(self) -> Png:
        return sized(self.files["png"])


def sized(png: bytes) -> Png:
    """With the width at which a notebook is to show it: 110 pixels for an inch."""
    picture = Image.open(io.BytesIO(png))
    return png, {"width": round(110 * picture.width / picture.info["dpi"][0])}


def _save(path: str | PathLike[str], content: str | bytes) -> None:
    check_output(output := Path(path).expanduser(), "save()")
    write_atomically(output, content)
