"""The page of `seq2lab compare`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from seq2lab.data.kinds import SourceKind
from seq2lab.report.comparison import tables
from seq2lab.report.comparison.plots import plot_files
from seq2lab.report.comparison.tables import Record
from seq2lab.report.maps import map_figure
from seq2lab.report.page import build_page
from seq2lab.report.sources import data_url, for_a_page, picture_url

PICTURE_SIZE = 280
PLOT_WIDTH = 3.6  # inches, at which a phone shows all of a plot and its text can still be read


def comparison_page(record: Record, maps: Sequence[Sequence[Any]] = ()) -> str:
    """`maps` has, for the first few examples and each group, an attention map or why there is none."""
    plots = plot_files(record, ["svg", "txt"], captions=False, width=PLOT_WIDTH)
    kind, examples = record["source_kind"], record["examples"]
    made = {
        "scores": tables.scores_table(record),
        "differences": tables.differences_table(record),
        "new-ngrams": tables.new_ngrams_table(record),
        "lengths": tables.lengths_table(record, deviations=True),
        "settings": tables.settings_table(record),
        "left-out": tables.left_out_table(record),
        "runs": tables.runs_table(record),
    }
    shown = {
        **record,
        "about": tables.about(record),
        "signature": tables.signature(record),
        "tables": {name: table._asdict() for name, table in made.items()},
        "plots": {
            name: {"image": data_url("svg+xml", files["svg"]), "caption": files["txt"].decode()}
            for name, files in plots.items()
        },
        "examples": [for_a_page(example, kind, PICTURE_SIZE) for example in examples],
        "maps": [[_map(kind, examples[n]["source"], found) for found in row] for n, row in enumerate(maps)],
    }
    return build_page("comparison", shown)


def _map(kind: SourceKind, source: str, found: Any) -> dict[str, str]:
    if isinstance(found, str):
        return {"absent": found}
    (canvas := FigureCanvasAgg(map_figure(kind, source, *found))).draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return {"image": picture_url(picture, lossless=kind != "pictures")}
