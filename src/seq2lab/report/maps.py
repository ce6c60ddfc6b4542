"""The attention map that suits a source, and its file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from seq2lab.core.atomic import atomic_file
from seq2lab.data.kinds import TASKS, SourceKind
from seq2lab.data.pictures import open_picture
from seq2lab.report.attention_map import attention_figure, document_figure
from seq2lab.report.picture_map import picture_figure

LONGEST_IN_A_MATRIX = 60  # tokens of a document
_PICTURE_SIZE = 200  # pixels of the shorter side, which is about what a tile shows


def map_figure(
    kind: SourceKind,
    item: str,
    source: Sequence[str],
    target: Sequence[str],
    weights: np.ndarray,
    choice: object = "",
    title: str = "",
) -> Figure:
    """From `source` to `choice`, these are what `Translator.attention_map` gives for `item`."""
    title = " · ".join(filter(None, [str(choice).capitalize(), title]))
    if not TASKS[kind].reads_text:
        return picture_figure(open_picture(Path(item), _PICTURE_SIZE), target, weights, title)
    if TASKS[kind].has_long_sources and len(source) > LONGEST_IN_A_MATRIX:
        return document_figure(source, target, weights, title)
    return attention_figure(source, target, weights, title)


def save_map(path: Path, figure: Figure, notes: Mapping[str, str] | None = None) -> None:
    """Write a PNG file with `notes` in its header, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as file:
        FigureCanvasAgg(figure).print_png(file, metadata=dict(notes or {}), pil_kwargs={"compress_level": 2})
